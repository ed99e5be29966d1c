"""Whose kernel a launch was. This only labels it and picks the wording of remedies."""

import re

from xbackend.profiling.trace import LoadedCode

# By the library that made the launch.
_LIBRARIES = {
    "libtorch_cuda": "ATen",
    "libcublas": "cuBLAS",
    "libcudnn": "cuDNN",
    "libcufft": "cuFFT",
    "libcurand": "cuRAND",
    "libcusolver": "cuSOLVER",
    "libcusparse": "cuSPARSE",
    "libnccl": "NCCL",
}
# Triton's launcher has either name, by its version. Inductor also has one of its own, in torch's bindings.
_TRITON_LAUNCHERS = ("__triton_launcher", "cuda_utils", "libtorch_python")
_INDUCTOR_NAME = re.compile(r"triton_(?:poi|per|red|tem|for|spl|unk)_")
_NUMBA_NAME = re.compile(r"_ZN.*B\dv\d+B\d+")


def origin_of(code: LoadedCode) -> str:
    if code.library.startswith(_TRITON_LAUNCHERS):
        return "inductor" if _INDUCTOR_NAME.match(code.name) else "triton"
    if _NUMBA_NAME.match(code.name):
        return "numba"
    libraries = (origin for prefix, origin in _LIBRARIES.items() if code.library.startswith(prefix))
    return next(libraries, "extension" if code.library else "unknown")
