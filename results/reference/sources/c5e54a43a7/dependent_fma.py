from numba import cuda
from numba.cuda.types import float32

from xbackend.suite import Launch, Named

from ..probes import _chains as constants
from ._chains import launch
from ._intrinsics import inline_ptx

_step_scale = cuda.jit(constants.step_scale, device=True)
_step_shift = cuda.jit(constants.step_shift, device=True)
_fma = inline_ptx("fma.rn.f32 $0, $1, $2, $3;", float32, float32, float32, float32, volatile=True)


@cuda.jit(device=True)
def _expression(x: float, scale: float, shift: float, step: int, depth: int) -> float:
    # A bare constant would make this float64 arithmetic.
    return x * float32(_step_scale(step, depth)) + float32(_step_shift(step))


@cuda.jit(device=True)
def _controlled(x: float, scale: float, shift: float, step: int, depth: int) -> float:
    return x * scale + shift


@cuda.jit(device=True)
def _asm(x: float, scale: float, shift: float, step: int, depth: int) -> float:
    return _fma(x, scale, shift)


def expression(p: Named, t: Named) -> Launch:
    return launch(_expression, p, t)


def controlled(p: Named, t: Named) -> Launch:
    return launch(_controlled, p, t)


def asm(p: Named, t: Named) -> Launch:
    return launch(_asm, p, t)
