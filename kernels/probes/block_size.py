from xbackend.suite import Parameter

from ._elementwise import doubling_probe

_BLOCKS = (32, 64, 128, 256, 512, 1024)

PROBE = doubling_probe(
    "Occupancy: one element a thread, in blocks of each size",
    Parameter("block", _BLOCKS, "threads a block", choices=_BLOCKS),
    n=2**26,
)
