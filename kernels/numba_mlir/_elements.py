"""Vectors of 16 bytes. They travel as words, since the compiler halves a vector of 16-bit floats."""

from typing import Any

from numba_cuda_mlir import cuda
from numba_cuda_mlir.cuda import experimental
from numba_cuda_mlir.cuda.experimental import consteval
from numba_cuda_mlir.types import int32

from xbackend.suite import Tensor

from ._unrolling import with_consteval

_UNPACK = {
    "float16": "{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }",
    "bfloat16": "shl.b32 %0, %2, 16; and.b32 %1, %2, 0xFFFF0000;",
}
_PACK = {"float16": "cvt.rn.f16x2.f32 %0, %2, %1;", "bfloat16": "cvt.rn.bf16x2.f32 %0, %2, %1;"}


def words_of(tensor: Tensor) -> Tensor:
    """Its whole vectors, as words. There are none if it is misaligned."""
    width = 16 // tensor.item_bytes
    return tensor.view(0, tensor.size // width * width if tensor.is_aligned(16) else 0, "int32")


@cuda.jit(device=True)
def load_vector(words: Any, index: Any) -> Any:
    vector = cuda.vector.load(words, 4 * index, 4, alignment=16)
    return vector.x, vector.y, vector.z, vector.w


def converters(dtype: str) -> tuple[Any, Any]:
    """The device functions `unpack(vector, floats)` and `store(words, index, floats)`."""
    is_wide, unpacking, packing = dtype == "float32", _UNPACK.get(dtype), _PACK.get(dtype)

    @with_consteval
    def unpack(vector: Any, floats: Any) -> None:
        for k in consteval(range(4)):
            if consteval(is_wide):
                floats[k] = cuda.libdevice.int_as_float(vector[k])
            else:
                pair = experimental.inline_ptx(
                    consteval(unpacking), "=f", floats[0], "=f", floats[0], "r", vector[k]
                )
                floats[2 * k], floats[2 * k + 1] = pair

    @with_consteval
    def store(words: Any, index: Any, floats: Any) -> None:
        own = cuda.local.array(4, int32, alignment=16)
        for k in consteval(range(4)):
            if consteval(is_wide):
                own[k] = cuda.libdevice.float_as_int(floats[k])
            else:
                own[k] = experimental.inline_ptx(
                    consteval(packing), "=r", own[k], "f", floats[2 * k], "f", floats[2 * k + 1]
                )
        cuda.vector.store(words, 4 * index, cuda.vector.load(own, 0, 4, alignment=16), alignment=16)

    return unpack, store
