from collections.abc import Callable
from typing import Any

from numba import cuda
from numba.cuda.types import float32

from xbackend.suite import Launch, Named

from ..probes.divergence import SCALE, SHIFT
from ._elementwise import each
from ._intrinsics import unrolled


def _scale(index: int, value: Any, operands: Any) -> None:
    value[0] *= float32(SCALE)


def _shift(index: int, value: Any, operands: Any) -> None:
    value[0] += float32(SHIFT)


def _scale_and_shift(index: int, value: Any, operands: Any) -> None:
    value[0] = cuda.fma(value[0], operands[0], operands[1])


def _repeated(depth: int, step: Callable[..., None]) -> Any:
    all_steps = unrolled(depth, step)

    @cuda.jit(device=True)
    def repeat(v: float, operands: Any) -> Any:
        value = cuda.local.array(1, float32)
        value[0] = v
        all_steps(value, operands)
        return value[0]

    return repeat


def branch(p: Named, t: Named) -> Launch:
    scaled, shifted = _repeated(p.depth, _scale), _repeated(p.depth, _shift)

    def result(x: Any, i: int) -> Any:
        if x[i] > float32(0):
            return scaled(x[i], ())
        return shifted(x[i], ())

    return each(result, p, t.x, t.y)


def select_result(p: Named, t: Named) -> Launch:
    scaled, shifted = _repeated(p.depth, _scale), _repeated(p.depth, _shift)

    def result(x: Any, i: int) -> Any:
        return cuda.selp(x[i] > float32(0), scaled(x[i], ()), shifted(x[i], ()))

    return each(result, p, t.x, t.y)


def select_operands(p: Named, t: Named) -> Launch:
    stepped = _repeated(p.depth, _scale_and_shift)

    def result(x: Any, i: int) -> Any:
        positive = x[i] > float32(0)
        scale = cuda.selp(positive, float32(SCALE), float32(1))
        return stepped(x[i], (scale, cuda.selp(positive, float32(0), float32(SHIFT))))

    return each(result, p, t.x, t.y)
