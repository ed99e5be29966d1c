"""y = x * x + sqrt(x), on 32 values a thread that are all loaded first."""

from xbackend.suite import Expected, Has, Intent, Parameter, Probe, Tensor, Tolerance, Variant

HELD = 32

PROBE = Probe(
    summary="something for each option to change",
    group="options",
    parameters=(Parameter("n", 2**15, minimum=0),),
    variants=(Variant("plain"), Variant("bounded", default=False)),
    inputs=lambda p: (Tensor("x", "float32", (p.n,)),),
    outputs=lambda p: (Tensor("y", "float32", (p.n,)),),
    fill=lambda p, t: t.x.uniform_(1, 2),
    reference=lambda p, t: [Expected("y", t.x.double() ** 2 + t.x.double().sqrt())],
    tolerance=lambda p: Tolerance(relative=1e-6),
    intent=lambda p: Intent(must=(Has("fused multiply-adds", opcode="FFMA"),)),
)
