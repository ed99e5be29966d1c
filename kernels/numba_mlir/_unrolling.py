from typing import Any

from numba_cuda_mlir import cuda


def with_consteval(function: Any) -> Any:
    """A device function that uses `consteval`. Numba's inlining would skip that, and "never" stops LLVM's."""
    return cuda.jit(function, device=True, inline=lambda *_: False)
