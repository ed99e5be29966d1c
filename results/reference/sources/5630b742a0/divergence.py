import triton
import triton.language as tl

from xbackend.suite import Launch, Named

from ..probes.divergence import SCALE, SHIFT
from ._elementwise import tile_indices, tiled

_SCALE, _SHIFT = tl.constexpr(SCALE), tl.constexpr(SHIFT)


@triton.constexpr_function
def _branch_ptx(depth: int, scale: float, shift: float) -> str:
    positive, negative = f"mul.rn.f32 $0, $0, {scale};\n" * depth, f"add.rn.f32 $0, $0, {shift};\n" * depth
    test = ".reg .pred positive;\nsetp.gt.f32 positive, $1, 0.0;\nmov.f32 $0, $1;\n"
    return f"{{\n{test}@positive bra POSITIVE;\n{negative}bra DONE;\nPOSITIVE:\n{positive}DONE:\n}}"


@triton.jit
def _branch(v: tl.tensor, DEPTH: tl.constexpr) -> tl.tensor:
    # Triton's `if` decides for a whole program, so only PTX can send lanes different ways.
    return tl.inline_asm_elementwise(
        _branch_ptx(DEPTH, _SCALE, _SHIFT), "=f,f", [v], tl.float32, is_pure=True, pack=1
    )


@triton.jit
def _select_result(v: tl.tensor, DEPTH: tl.constexpr) -> tl.tensor:
    positive, negative = v, v
    for _ in tl.static_range(DEPTH):
        positive *= _SCALE
        negative += _SHIFT
    return tl.where(v > 0, positive, negative)


@triton.jit
def _select_operands(v: tl.tensor, DEPTH: tl.constexpr) -> tl.tensor:
    scale, shift = tl.where(v > 0, _SCALE, 1.0), tl.where(v > 0, 0.0, _SHIFT)
    for _ in tl.static_range(DEPTH):
        v = tl.fma(v, scale, shift)
    return v


@triton.jit
def by_sign(
    x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr, FORM: tl.constexpr, DEPTH: tl.constexpr
) -> None:
    i = tile_indices(BLOCK)
    tl.store(y + i, FORM(tl.load(x + i, mask=i < n), DEPTH), mask=i < n)


def branch(p: Named, t: Named) -> Launch:
    return tiled(by_sign, p, (t.x,), t.y, items=1, FORM=_branch, DEPTH=p.depth)


def select_result(p: Named, t: Named) -> Launch:
    return tiled(by_sign, p, (t.x,), t.y, items=1, FORM=_select_result, DEPTH=p.depth)


def select_operands(p: Named, t: Named) -> Launch:
    return tiled(by_sign, p, (t.x,), t.y, items=1, FORM=_select_operands, DEPTH=p.depth)
