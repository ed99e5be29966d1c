"""y = 2 max(x, 0)."""

from xbackend.suite import Probe, Variant, Work

from ._elementwise import fill_normal, floats, intent, mapped, size_parameter

PROBE = Probe(
    summary="relu(x) * 2: one launch and one pass over memory, where eager torch takes two",
    parameters=(size_parameter(2**26),),
    variants=(Variant("fused", "both operations in one kernel"),),
    compiled=(Variant("compiled", "what Inductor writes for the expression"),),
    baselines=(
        Variant("eager", "the expression, written out in torch"),
        Variant(
            "copy", "a plain copy: the limit", reference=lambda p, t: mapped(t.x, lambda x: x), ranked=False
        ),
    ),
    inputs=lambda p: floats("x", p.n),
    outputs=lambda p: floats("y", p.n),
    fill=fill_normal,
    reference=lambda p, t: mapped(t.x, lambda x: x + x.abs()),
    intent=lambda p: intent(),
    work=lambda p: Work(bytes_moved=8 * p.n, flops=2 * p.n),
    group="launch",
)
