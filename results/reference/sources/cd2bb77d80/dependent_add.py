from numba import cuda
from numba.cuda.types import float32

from ..probes import _chains as constants
from ._chains import variants
from ._intrinsics import inline_ptx

_step_shift = cuda.jit(constants.step_shift, device=True)
_add = inline_ptx("add.rn.f32 $0, $1, $2;", float32, float32, float32, volatile=True)


@cuda.jit(device=True)
def expression_link(x: float, scale: float, shift: float, step: int, depth: int) -> float:
    # A bare constant would make this float64 arithmetic.
    return x + float32(_step_shift(step))


@cuda.jit(device=True)
def controlled_link(x: float, scale: float, shift: float, step: int, depth: int) -> float:
    return x + shift


@cuda.jit(device=True)
def asm_link(x: float, scale: float, shift: float, step: int, depth: int) -> float:
    return _add(x, shift)


expression, controlled, asm, unguarded = variants(expression_link, controlled_link, asm_link)
