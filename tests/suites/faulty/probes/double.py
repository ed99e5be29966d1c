"""y = 2x, and every way to get it wrong."""

from xbackend.suite import Expected, Has, Intent, Parameter, Probe, Tensor, Variant

NAMES = (
    "good",
    "broken",
    "wrong",
    "nan",
    "zeros",
    "unwritten",
    "overrun",
    "clobber",
    "illegal",
    "endless",
    "abort",
    "inexpressible",
    "good_too",
)

PROBE = Probe(
    summary="[red]faults[/red]",
    parameters=(Parameter("n", 1000, minimum=0),),
    variants=tuple(map(Variant, NAMES)),
    inputs=lambda p: (Tensor("x", "float32", (p.n,)),),
    outputs=lambda p: (Tensor("y", "float32", (p.n,)),),
    fill=lambda p, t: t.x.uniform_(1, 2),
    reference=lambda p, t: [Expected("y", 2 * t.x.double())],
    intent=lambda p: Intent(must=(Has("global stores", family="store", space="global"),)),
)
