from xbackend.suite import Parameter

from ._elementwise import doubling_probe

_ITEMS = (1, 2, 4, 8, 16)

PROBE = doubling_probe(
    "Coarsening: more elements a thread keep more loads in flight",
    Parameter("items", _ITEMS, "elements a thread", choices=(*_ITEMS, 32)),
    n=2**26,
)
