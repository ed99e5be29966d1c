"""`depth` times over, a positive element is multiplied by SCALE, and a negative one has SHIFT added.

If the two sides differed only in their constants, NVIDIA's compiler would merge them and leave no branch.
"""

from collections.abc import Iterator

from xbackend.suite import Expected, Has, Lacks, Named, Parameter, Probe, Tolerance, Variant, Work

from ._clock import WARP
from ._elementwise import floats, intent, mapped, size_parameter

# SHIFT is negative, so nothing cancels and a relative tolerance holds.
SCALE, SHIFT = 1 + 2**-10, -0.75
_DATA = ("agreeing", "diverging")


def _fill(p: Named, t: Named) -> None:
    """Half of the elements are negative either way: every other lane, or every other warp."""
    import torch

    run = WARP if p.data == "agreeing" else 1
    t.x.uniform_(1, 2).mul_(1 - 2 * (torch.arange(p.n, device=t.x.device) // run % 2))


def _reference(p: Named, t: Named) -> Iterator[Expected]:
    return mapped(t.x, lambda x: (x.double() * SCALE**p.depth).where(x > 0, x.double() + p.depth * SHIFT))


_BOTH_SIDES = (Has("multiplies", opcode="FMUL"), Has("adds", opcode="FADD"))
_BRANCH = Has("branches on the data", branches_on_data=True)
_NO_BRANCH = Lacks("branches on the data", branches_on_data=True)

PROBE = Probe(
    summary="A branch against its branchless forms, where a warp's lanes agree and where they diverge",
    parameters=(
        Parameter("data", _DATA, "whether a warp's lanes take the same side", choices=_DATA, data_only=True),
        # Compilers predicate shorter sides. With longer ones, the tolerance could hide a dropped step.
        Parameter("depth", 192, "steps on each side", minimum=32, maximum=1024),
        size_parameter(2**24),
    ),
    variants=(
        Variant(
            "branch",
            "if and else: a warp runs each side that one of its lanes takes",
            intent=lambda p: intent(must=(*_BOTH_SIDES, _BRANCH)),
        ),
        Variant("select_result", "computes both sides, and keeps one"),
        Variant(
            "select_operands",
            "picks the constants of one multiply-add that serves both sides",
            intent=lambda p: intent(must=(Has("fused multiply-adds", opcode="FFMA"), _NO_BRANCH)),
        ),
    ),
    inputs=lambda p: floats("x", p.n),
    outputs=lambda p: floats("y", p.n),
    fill=_fill,
    reference=_reference,
    # Each step rounds once.
    tolerance=lambda p: Tolerance(relative=p.depth * 2**-23),
    intent=lambda p: intent(must=(*_BOTH_SIDES, _NO_BRANCH)),
    work=lambda p: Work(bytes_moved=8 * p.n, flops=p.depth * p.n),
    group="instructions",
)
