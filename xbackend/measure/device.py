"""Ask the CUDA driver about the GPU. This creates no context and needs no frontend."""

import ctypes

from xbackend.measure.driver import call, number
from xbackend.model.runs.record import Device

_MULTIPROCESSORS, _L2_BYTES, _MAJOR, _MINOR = 16, 38, 75, 76


def find_device() -> Device:
    """The first GPU that CUDA_VISIBLE_DEVICES leaves. Raises NoGpu."""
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


def gpu_uuid() -> str:
    """Tells that GPU from others of its kind."""
    call("cuInit", 0)
    call("cuDeviceGetUuid_v2", uuid := ctypes.create_string_buffer(16), number("cuDeviceGet", 0))
    return uuid.raw.hex()
