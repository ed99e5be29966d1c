"""Every private name of numba-cuda that xbackend uses. They are why it is held at one minor release."""

import importlib.metadata

from xbackend.errors import ToolError
from xbackend.frontends.private_names import PrivateNames


def copied_places(package: str) -> dict[str, str]:
    """The names in the part of numba-cuda of which numba-cuda-mlir has a copy."""
    return {
        "driver": f"{package}.cudadrv:driver",
        "from_dtype": f"{package}.np.numpy_support:from_dtype",
        "hints": f"{package}:args",
        "LinkerOptions": f"{package}.cudadrv.driver:LinkerOptions",
        "linker_flags": f"{package}.cudadrv.driver:LinkerOptions._prepare_nvjitlink_options",
        "nvrtc_wrapper": "cuda.core:_program",
        "start_array": f"{package}.cudadrv.devicearray:DeviceNDArrayBase.__init__",
        "driver_function": f"{package}.cudadrv.driver:Driver.__getattr__",
        "is_available": f"{package}.cudadrv.driver:Driver.is_available",
        "runtime": f"{package}.cudadrv.devices:_runtime",
        "all_devices": f"{package}.cudadrv.devices:_DeviceList.lst",
        "active_device": f"{package}.cudadrv.devices:_DeviceList.current",
        "warns_of_small_grids": f"{package}.core.config:CUDA_LOW_OCCUPANCY_WARNINGS",
    }


PRIVATE = PrivateNames(
    {
        **copied_places("numba.cuda"),
        "Kernel": "numba.cuda.dispatcher:_Kernel",
        "current_device": "numba.cuda.dispatcher:get_current_device",
        "compile_cuda": "numba.cuda.dispatcher:compile_cuda",
        "can_compile": "numba.cuda.dispatcher:CUDADispatcher@_can_compile",
        "is_specialised": "numba.cuda.dispatcher:CUDADispatcher@_specialized",
        "devices": "numba.cuda.codegen:devices",
        "linked_files": "numba.cuda.codegen:CUDACodeLibrary@_linking_files",
        "capability": "numba.cuda.codegen:CUDACodeLibrary._ensure_cc",
        "compile_ir": "numba.cuda.cudadrv.nvvm:compile_ir",
        "set_launch_bounds": "numba.cuda.cudadrv.nvvm:set_launch_bounds",
        "call": "numba.cuda.dispatcher:CUDADispatcher.call",
        "launch": "numba.cuda.dispatcher:_Kernel.launch",
        "bind": "numba.cuda.dispatcher:_Kernel.bind",
        "prepare_argument": "numba.cuda.dispatcher:_Kernel._prepare_args",
        "wrap_argument": "numba.cuda.dispatcher:wrap_arg",
        "load": "numba.cuda.codegen:CUDACodeLibrary.get_cufunc",
        "entry_name": "numba.cuda.codegen:CUDACodeLibrary@_entry_name",
        "HostBuffer": "numba.cuda.cext.mviewbuf:MemAlloc",
    },
    lambda problem: ToolError(
        f"xbackend cannot use numba-cuda {importlib.metadata.version('numba-cuda')} ({problem}); "
        "install numba-cuda 0.30"
    ),
)
