"""Take a Numba kernel as it is through numba-cuda-mlir, as changing its file's imports would."""

from types import FunctionType
from typing import Any

import numba.cuda
from numba_cuda_mlir import cuda, types

_RESIDENT_THREADS = 2048


def ported(kernel: Any, **replaced: Any) -> Any:
    """The kernel or device function. `replaced` gives another form of its intrinsics, by name."""
    function = kernel.py_func

    def counterpart(name: str, value: Any) -> Any:
        if name in replaced:
            return replaced[name]
        if hasattr(value, "py_func"):
            return ported(value, **replaced)
        if isinstance(value, numba.cuda.types.Number):
            return getattr(types, value.name)
        return cuda if value is numba.cuda else cuda.libdevice if value is numba.cuda.libdevice else value

    used = function.__code__.co_names
    names = {name: counterpart(name, each) for name, each in function.__globals__.items() if name in used}
    options: dict[str, Any] = {"device": bool(kernel.targetoptions.get("device"))}
    if threads := kernel.targetoptions.get("launch_bounds"):
        # It takes more registers than Numba, and a multiprocessor would hold half the threads.
        options["launch_bounds"] = threads, _RESIDENT_THREADS // threads
    return cuda.jit(**options)(FunctionType(function.__code__, {"__name__": __name__, **names}))
