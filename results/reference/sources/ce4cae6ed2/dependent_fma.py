import triton
import triton.language as tl

from xbackend.suite import Launch, Named

from ._chains import launch


@triton.jit
def _expression(
    x: tl.tensor, scale: tl.tensor, shift: tl.tensor, STEP: tl.constexpr, DEPTH: tl.constexpr
) -> tl.tensor:
    return x * (1 + (4 * STEP + 1 - 2 * DEPTH) / 2**22) + (1 + (STEP + 1) / 2**10)


@triton.jit
def _controlled(
    x: tl.tensor, scale: tl.tensor, shift: tl.tensor, STEP: tl.constexpr, DEPTH: tl.constexpr
) -> tl.tensor:
    return x * scale + shift


@triton.jit
def _asm(
    x: tl.tensor, scale: tl.tensor, shift: tl.tensor, STEP: tl.constexpr, DEPTH: tl.constexpr
) -> tl.tensor:
    return tl.inline_asm_elementwise(
        "fma.rn.f32 $0, $1, $2, $3;", "=f,f,f,f", [x, scale, shift], tl.float32, is_pure=True, pack=1
    )


def expression(p: Named, t: Named) -> Launch:
    return launch(_expression, p, t)


def controlled(p: Named, t: Named) -> Launch:
    return launch(_controlled, p, t)


def asm(p: Named, t: Named) -> Launch:
    return launch(_asm, p, t)
