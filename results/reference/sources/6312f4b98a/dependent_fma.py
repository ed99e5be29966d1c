import triton
import triton.language as tl

from ._chains import variants


@triton.jit
def expression_link(
    x: tl.tensor, scale: tl.tensor, shift: tl.tensor, STEP: tl.constexpr, DEPTH: tl.constexpr
) -> tl.tensor:
    return x * (1 + (4 * STEP + 1 - 2 * DEPTH) / 2**22) + (1 + (STEP + 1) / 2**10)


@triton.jit
def controlled_link(
    x: tl.tensor, scale: tl.tensor, shift: tl.tensor, STEP: tl.constexpr, DEPTH: tl.constexpr
) -> tl.tensor:
    return x * scale + shift


@triton.jit
def asm_link(
    x: tl.tensor, scale: tl.tensor, shift: tl.tensor, STEP: tl.constexpr, DEPTH: tl.constexpr
) -> tl.tensor:
    return tl.inline_asm_elementwise(
        "fma.rn.f32 $0, $1, $2, $3;", "=f,f,f,f", [x, scale, shift], tl.float32, is_pure=True, pack=1
    )


expression, controlled, asm, unguarded = variants(expression_link, controlled_link, asm_link)
