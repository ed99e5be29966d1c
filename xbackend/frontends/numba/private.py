"""Every private name of numba-cuda that xbackend uses. They are why it is held at one minor release."""

import importlib.metadata

from xbackend.errors import ToolError
from xbackend.frontends.private_names import PrivateNames

PRIVATE = PrivateNames(
    {
        "Kernel": "numba.cuda.dispatcher:_Kernel",
        "current_device": "numba.cuda.dispatcher:get_current_device",
        "compile_cuda": "numba.cuda.dispatcher:compile_cuda",
        "can_compile": "numba.cuda.dispatcher:CUDADispatcher@_can_compile",
        "is_specialised": "numba.cuda.dispatcher:CUDADispatcher@_specialized",
        "devices": "numba.cuda.codegen:devices",
        "linked_files": "numba.cuda.codegen:CUDACodeLibrary@_linking_files",
        "capability": "numba.cuda.codegen:CUDACodeLibrary._ensure_cc",
        "compile_ir": "numba.cuda.cudadrv.nvvm:compile_ir",
        "LinkerOptions": "numba.cuda.cudadrv.driver:LinkerOptions",
        "linker_flags": "numba.cuda.cudadrv.driver:LinkerOptions._prepare_nvjitlink_options",
        "nvrtc_wrapper": "cuda.core:_program",
    },
    lambda problem: ToolError(
        f"xbackend cannot use numba-cuda {importlib.metadata.version('numba-cuda')} ({problem}); "
        "install numba-cuda 0.30"
    ),
)
