"""Ask the CUDA driver about the GPU. This creates no context and needs no frontend."""

import ctypes
from typing import Any

from xbackend.model.record import Device

_MULTIPROCESSORS, _L2_BYTES, _MAJOR, _MINOR = 16, 38, 75, 76


class NoGpu(Exception):
    """Its message says why."""


def find_device() -> Device:
    """The first GPU that CUDA_VISIBLE_DEVICES leaves."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise NoGpu("no NVIDIA driver is installed") from None

    def call(function: str, *arguments: Any) -> None:
        if status := getattr(driver, function)(*arguments):
            message = ctypes.c_char_p()
            driver.cuGetErrorString(status, ctypes.byref(message))
            raise NoGpu(f"the NVIDIA driver says: {(message.value or b'error %d' % status).decode()}")

    def number(function: str, *arguments: Any) -> int:
        value = ctypes.c_int()
        call(function, ctypes.byref(value), *arguments)
        return value.value

    call("cuInit", 0)
    device = number("cuDeviceGet", 0)
    name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
    call("cuDeviceGetName", name, len(name), device)
    call("cuDeviceTotalMem_v2", ctypes.byref(memory), device)
    major, minor, multiprocessors, l2_bytes = (
        number("cuDeviceGetAttribute", attribute, device)
        for attribute in (_MAJOR, _MINOR, _MULTIPROCESSORS, _L2_BYTES)
    )
    version = number("cuDriverGetVersion")
    return Device(
        name=name.value.decode(),
        arch=f"sm_{major}{minor}",
        multiprocessors=multiprocessors,
        memory_bytes=memory.value,
        l2_bytes=l2_bytes,
        driver=f"CUDA {version // 1000}.{version % 1000 // 10}",
    )
