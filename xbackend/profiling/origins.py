"""Whose kernel a launch was. This only labels it and picks the wording of remedies."""

from xbackend.model.frontend import Clues, recognised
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


def origin_of(code: LoadedCode) -> str:
    libraries = (origin for prefix, origin in _LIBRARIES.items() if code.library.startswith(prefix))
    return recognised(Clues(code.name, code.library)) or next(
        libraries, "extension" if code.library else "unknown"
    )
