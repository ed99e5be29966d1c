from typing import Any

from numba_cuda_mlir import cuda
from numba_cuda_mlir.cuda import experimental

from ._chains import variants


@cuda.jit(device=True)
def expression_link(x: Any, scale: Any, shift: Any, own: Any) -> Any:
    return x + own[1]


@cuda.jit(device=True)
def controlled_link(x: Any, scale: Any, shift: Any, own: Any) -> Any:
    return x + shift


@cuda.jit(device=True)
def asm_link(x: Any, scale: Any, shift: Any, own: Any) -> Any:
    return experimental.inline_ptx("add.rn.f32 %0, %1, %2;", "=f", x, "f", x, "f", shift)


expression, controlled, asm, unguarded = variants(expression_link, controlled_link, asm_link)
