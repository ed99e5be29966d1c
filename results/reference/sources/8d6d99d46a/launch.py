"""A kernel that does nothing, so that only the launch is left."""

from xbackend.suite import Intent, Lacks, Named, Probe, Tensor, Variant

UNUSED = tuple(Tensor(name, "float32", (1,)) for name in "abcd")


def _fill(p: Named, t: Named) -> None:
    for tensor in vars(t).values():
        tensor.zero_()


PROBE = Probe(
    summary="An empty kernel: the figure to read is host, the CPU's cost of one call",
    parameters=(),
    variants=(
        Variant("empty", "no arguments", ranked=False),
        Variant("arguments", "four tensors, which it ignores", ranked=False),
    ),
    inputs=lambda p: UNUSED,
    outputs=lambda p: (),
    fill=_fill,
    reference=lambda p, t: (),
    intent=lambda p: Intent(
        must=(Lacks("global memory traffic", space="global"), Lacks("calls", opcode="CALL"))
    ),
    group="launch",
)
