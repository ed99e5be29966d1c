"""Functions that CuTe DSL compiles with --enable-tvm-ffi, on a stand-in GPU.

Their own entry point checks and converts the arguments. It wants CUDA tensors, so CPU tensors claim to be.
"""

import ctypes
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from xbackend.frontends.cute.host_code import HostCode
from xbackend.frontends.cute.private import FFI_PRIVATE
from xbackend.frontends.stand_in import current_gpu, gpu_in_use

# DLPack's number for CUDA, and where a tensor states it.
_CUDA, _DEVICE_OFFSET = 2, 8
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _is_torchs(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _as_cuda_tensor(from_dlpack: Any, tensor: Any, **keywords: Any) -> Any:
    if _is_torchs(tensor):
        tensor = sys.modules["torch"].utils.dlpack.to_dlpack(tensor.detach())
        ctypes.c_int32.from_address(_capsule_pointer(tensor, b"dltensor") + _DEVICE_OFFSET).value = _CUDA
    return from_dlpack(tensor, **keywords)


def _converted(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(_converted, value))
    return FFI_PRIVATE.get("from_dlpack")(value) if _is_torchs(value) else value


def converting_tensors() -> AbstractContextManager[None]:
    return FFI_PRIVATE.wrapped("from_dlpack", _as_cuda_tensor)


def following_calls(load: Callable[[Any], HostCode]) -> AbstractContextManager[None]:
    """Functions that are compiled meanwhile run on whichever stand-in is in use, or else on the GPU."""

    def entry_point(create: Any, compiled: Any) -> Any:
        native = create(compiled)

        def call(*args: Any) -> Any:
            if not gpu_in_use():
                return native(*args)
            address = load(compiled).entry_point(f"__tvm_ffi_{compiled.function_name}")
            result = FFI_PRIVATE.get("function_at")(address)(*_converted(args))
            if refusal := current_gpu().refusal:
                raise refusal
            return result

        return call

    return FFI_PRIVATE.wrapped("entry_point", entry_point)
