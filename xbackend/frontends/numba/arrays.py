"""An array that is passed to a kernel of Numba or of numba-cuda-mlir on a stand-in GPU."""

import sys
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from xbackend.errors import Unsupported
from xbackend.frontends.host_memory import Buffer, LaunchMemory
from xbackend.frontends.private_names import PrivateNames
from xbackend.frontends.stand_in import Pointer, current_gpu


@dataclass(frozen=True)
class ArrayArgument:
    """An array argument, with the fields that Numba makes a kernel's parameters from."""

    ptr: Pointer
    shape: tuple[int, ...]
    size: int
    dtype: Any
    _layout: Any

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(self._layout.strides_in_bytes)

    def to_device(self, *args: Any) -> "ArrayArgument":
        return self


def array_argument(
    private: PrivateNames, value: Any, name: str, memory: LaunchMemory, kept: list[Any]
) -> ArrayArgument:
    """Where Numba would copy a host array to the GPU and back, the kernel works on the array itself."""
    torch, hints, driver = sys.modules.get("torch"), private.get("hints"), private.get("driver")
    dtype: Any
    if isinstance(value, hints.ArgHint):
        value = (
            np.array(value.value)
            if type(value) is hints.In and isinstance(value.value, np.ndarray)
            else value.value
        )
        kept.append(value)
    if torch and isinstance(value, torch.Tensor):
        from xbackend.frontends.library.stand_in import address_of

        address, dtype = address_of(value, name, memory), SimpleNamespace(itemsize=value.element_size())
        strides = tuple(step * dtype.itemsize for step in value.stride())
    elif driver.is_device_memory(value):
        dtype, strides = value.dtype, value.strides
        address = driver.device_pointer(value) or 0
        if address and not memory.is_exposed(address, name):
            raise current_gpu().refuse(Unsupported(f"{name} is on a real GPU; pass its copy_to_host()"))
    elif isinstance(value, np.ndarray | np.void):
        # A record's array is a view of it.
        host = (
            np.asarray(value)
            if isinstance(value, np.ndarray)
            else np.frombuffer(value, value.dtype).reshape(())
        )
        first, end = np.lib.array_utils.byte_bounds(host)
        address = memory.address_of(host.ctypes.data, Buffer(first, end - first), name, keeps_alignment=False)
        dtype, strides = host.dtype, host.strides
    else:
        raise current_gpu().refuse(
            Unsupported(
                f"{name} is a {type(value).__name__}; pass a NumPy array, a CPU tensor or cuda.to_device(...)"
            )
        )
    shape = tuple(value.shape)
    layout = SimpleNamespace(strides_in_bytes=tuple(strides), is_contiguous_c=True, is_contiguous_f=False)
    return ArrayArgument(Pointer(address), shape, int(np.prod(shape)), dtype, layout)
