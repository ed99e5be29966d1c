"""The CUDA driver calls that xbackend's own kernels need, through cuda-bindings. No frontend is imported."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from xbackend.errors import ToolError


class NoGpu(ToolError):
    """The GPU cannot be used. The message says why."""


def call(function: str, *arguments: Any) -> Any:
    """The result of this function of `cuda.bindings.driver`, or None if it has none. Raises NoGpu."""
    try:
        from cuda.bindings import driver

        status, *results = getattr(driver, function)(*arguments)
        if status:
            message = driver.cuGetErrorString(status)[1]
            raise NoGpu(f"the NVIDIA driver says: {message.decode() if message else status.name}")
    except ImportError as error:
        raise NoGpu("cuda-bindings is not installed") from error
    except RuntimeError as error:
        raise NoGpu("no usable NVIDIA driver is installed") from error
    return results[0] if results else None


def first_device() -> Any:
    """The driver's handle of the first GPU that CUDA_VISIBLE_DEVICES leaves."""
    call("cuInit", 0)
    return call("cuDeviceGet", 0)


@contextmanager
def primary_context() -> Iterator[None]:
    """Make the GPU's primary context current. torch and Numba use the same one."""
    device = first_device()
    call("cuCtxPushCurrent", call("cuDevicePrimaryCtxRetain", device))
    try:
        yield
    finally:
        call("cuCtxPopCurrent")
        call("cuDevicePrimaryCtxRelease", device)


class Module:
    """A cubin, or PTX for the driver to compile. It stays loaded as long as its context."""

    def __init__(self, image: bytes) -> None:
        self._handle = call("cuModuleLoadData", image + b"\0")
        self._functions: dict[str, Any] = {}

    def function(self, name: str) -> Any:
        if name not in self._functions:
            self._functions[name] = call("cuModuleGetFunction", self._handle, name.encode())
        return self._functions[name]

    def launch(self, name: str, blocks: int, threads: int, arguments: Sequence[int], stream: int = 0) -> None:
        """Launch a kernel in one dimension. Each of its parameters must be a 64-bit integer or a pointer."""
        parameters = tuple(arguments), (ctypes.c_int64,) * len(arguments)
        call("cuLaunchKernel", self.function(name), blocks, 1, 1, threads, 1, 1, 0, stream, parameters, 0)


@contextmanager
def allocation(size: int) -> Iterator[int]:
    """Yield the address of `size` zeroed bytes on the GPU."""
    pointer = call("cuMemAlloc", size)
    try:
        call("cuMemsetD8", pointer, 0, size)
        yield int(pointer)
    finally:
        call("cuMemFree", pointer)


def read_integer(address: int) -> int:
    """The 64-bit integer at this address on the GPU. The copy waits for earlier launches."""
    call("cuMemcpyDtoH", value := bytearray(8), address, len(value))
    return int.from_bytes(value, "little", signed=True)
