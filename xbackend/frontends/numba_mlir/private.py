"""Every private name of numba-cuda-mlir that xbackend uses. They are why it is held at one minor release."""

import importlib.metadata

from xbackend.errors import ToolError
from xbackend.frontends.numba.private import copied_places
from xbackend.frontends.private_names import PrivateNames

_COPY = "numba_cuda_mlir.numba_cuda"
_DESCRIPTOR = "numba_cuda_mlir.descriptor"

PRIVATE = PrivateNames(
    {
        **copied_places(_COPY),
        "HostBuffer": "numba_cuda_mlir._mviewbuf:MemAlloc",
        "link": f"{_COPY}.cudadrv.driver:_Linker.complete",
        "link_log": f"{_COPY}.cudadrv.driver:_Linker@_info_log",
        "typeof": f"{_COPY}.typing.typeof:typeof",
        "Dispatcher": f"{_DESCRIPTOR}:MLIRDispatcher",
        "can_compile": f"{_DESCRIPTOR}:MLIRDispatcher@_can_compile",
        "pick_or_compile": f"{_DESCRIPTOR}:MLIRDispatcher._compile_impl",
        "compile_types": f"{_DESCRIPTOR}:_compile_arg_types",
        "launch_overloads": f"{_DESCRIPTOR}:MLIRDispatcher._launch_config_compile_results",
        "set_carveout": f"{_DESCRIPTOR}:MLIRDispatcher._apply_shared_memory_carveout",
        "Configured": f"{_DESCRIPTOR}:_ArgMarshaller",
        "call": f"{_DESCRIPTOR}:_ArgMarshaller.__call__",
        "warns_of_copies": f"{_COPY}.core.config:CUDA_WARN_ON_IMPLICIT_COPY",
        "dispatcher": f"{_DESCRIPTOR}:_ArgMarshaller@_dispatcher",
        "sizes": f"{_DESCRIPTOR}:_ArgMarshaller@_available_launch_config",
        "Launcher": f"{_DESCRIPTOR}:LaunchConfiguration",
        "parse_function": "numba_cuda_mlir.ast_transforms:get_function_ast",
        "lto_ptx": "numba_cuda_mlir.mlir_optimization:get_lto_ptx",
        "error_variable": "numba_cuda_mlir.mlir_lowering:ERROR_CODE_GLOBAL_NAME",
        "ErrorCode": "numba_cuda_mlir.runtime_errors:ErrorCode",
    },
    lambda problem: ToolError(
        f"xbackend cannot use numba-cuda-mlir {importlib.metadata.version('numba-cuda-mlir')} ({problem}); "
        "install numba-cuda-mlir 0.6"
    ),
)
