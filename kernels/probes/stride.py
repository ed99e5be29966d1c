from xbackend.suite import Parameter

from ._elementwise import doubling_probe

PROBE = doubling_probe(
    "Coalescing: neighbouring lanes read floats that lie a stride apart",
    Parameter(
        "stride",
        (1, 2, 4, 8, 16),
        "elements from one lane's load to the next lane's",
        minimum=1,
        maximum=1024,
    ),
    n=2**24,
    stride=lambda p: p.stride,
)
