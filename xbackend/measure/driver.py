"""The little of the CUDA driver that xbackend's own kernels need. It needs no frontend."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from xbackend.errors import ToolError


class NoGpu(ToolError):
    """Its message says why."""


@cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise NoGpu("no NVIDIA driver is installed") from None


def call(function: str, *arguments: Any) -> None:
    if status := getattr(_library(), function)(*arguments):
        message = ctypes.c_char_p()
        _library().cuGetErrorString(status, ctypes.byref(message))
        raise NoGpu(f"the NVIDIA driver says: {(message.value or b'error %d' % status).decode()}")


def number(function: str, *arguments: Any) -> int:
    value = ctypes.c_int()
    call(function, ctypes.byref(value), *arguments)
    return value.value


def _handle(function: str, *arguments: Any) -> ctypes.c_void_p:
    call(function, ctypes.byref(handle := ctypes.c_void_p()), *arguments)
    return handle


@contextmanager
def primary_context() -> Iterator[None]:
    """The context that torch and Numba use too."""
    call("cuInit", 0)
    device = number("cuDeviceGet", 0)
    call("cuCtxPushCurrent_v2", _handle("cuDevicePrimaryCtxRetain", device))
    try:
        yield
    finally:
        _handle("cuCtxPopCurrent_v2")
        call("cuDevicePrimaryCtxRelease_v2", device)


class Module:
    """A cubin, or PTX for the driver to compile. It stays loaded as long as its context."""

    def __init__(self, image: bytes) -> None:
        self._handle = _handle("cuModuleLoadData", image + b"\0")
        self._functions: dict[str, ctypes.c_void_p] = {}

    def function(self, name: str) -> ctypes.c_void_p:
        if name not in self._functions:
            self._functions[name] = _handle("cuModuleGetFunction", self._handle, name.encode())
        return self._functions[name]

    def launch(self, name: str, blocks: int, threads: int, arguments: Sequence[int], stream: int = 0) -> None:
        """Every parameter is an integer or a pointer."""
        values = [ctypes.c_int64(each) for each in arguments]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        call(
            "cuLaunchKernel",
            self.function(name),
            blocks,
            1,
            1,
            threads,
            1,
            1,
            0,
            ctypes.c_void_p(stream),
            pointers,
            None,
        )


@contextmanager
def allocation(size: int) -> Iterator[int]:
    """Zeroed."""
    pointer = _handle("cuMemAlloc_v2", ctypes.c_size_t(size))
    try:
        call("cuMemsetD8_v2", pointer, 0, ctypes.c_size_t(size))
        yield pointer.value or 0
    finally:
        call("cuMemFree_v2", pointer)


def read_integer(address: int) -> int:
    """It waits for the GPU."""
    value = ctypes.c_int64()
    call("cuMemcpyDtoH_v2", ctypes.byref(value), ctypes.c_void_p(address), ctypes.c_size_t(8))
    return value.value
