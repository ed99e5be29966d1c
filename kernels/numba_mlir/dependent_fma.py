from typing import Any

from numba_cuda_mlir import cuda
from numba_cuda_mlir.cuda import experimental

from ._chains import variants


@cuda.jit(device=True)
def expression_link(x: Any, scale: Any, shift: Any, own: Any) -> Any:
    return x * own[0] + own[1]


@cuda.jit(device=True)
def controlled_link(x: Any, scale: Any, shift: Any, own: Any) -> Any:
    return x * scale + shift


@cuda.jit(device=True)
def asm_link(x: Any, scale: Any, shift: Any, own: Any) -> Any:
    return experimental.inline_ptx("fma.rn.f32 %0, %1, %2, %3;", "=f", x, "f", x, "f", scale, "f", shift)


expression, controlled, asm, unguarded = variants(expression_link, controlled_link, asm_link)
