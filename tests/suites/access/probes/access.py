"""Access patterns for the static rules and the hardware's counters to judge. Each kernel sums ones."""

from xbackend.suite import Expected, Has, Intent, Probe, Tensor, Variant

N = 1 << 16
GLOBAL = (
    "dense",
    "every_second",
    "every_fourth",
    "every_16th",
    "vectors",
    "broadcast",
    "reversed",
    "pairs",
    "transposing",
)
SHARED = (
    "row",
    "every_second_word",
    "column",
    "padded_column",
    "swizzled_column",
    "one_word",
    "doubles",
    "third_words",
)

PROBE = Probe(
    summary="global and shared access patterns",
    parameters=(),
    variants=tuple(map(Variant, (*GLOBAL, *SHARED))),
    inputs=lambda p: (Tensor("x", "float32", (16 * N,)),),
    outputs=lambda p: (Tensor("y", "float32", (N,)),),
    fill=lambda p, t: t.x.fill_(1),
    reference=lambda p, t: [Expected("y", t.x[:N])],
    intent=lambda p: Intent(must=(Has("loads", family="load"),)),
)
