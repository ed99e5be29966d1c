"""Every private name of CuTe DSL that xbackend uses. They are why it is held at one minor release."""

import importlib.metadata
from typing import Any

from xbackend.errors import ToolError
from xbackend.frontends.private_names import PrivateNames

_BASE = "cutlass.base_dsl"


def _unsupported(problem: str) -> ToolError:
    version = importlib.metadata.version("nvidia-cutlass-dsl")
    return ToolError(f"xbackend cannot use CuTe DSL {version} ({problem}); install nvidia-cutlass-dsl 4.9")


PRIVATE = PrivateNames(
    {
        "dsl": "cutlass.cutlass_dsl:CuTeDSL._get_dsl",
        "arch": f"{_BASE}.env_manager:EnvironmentVarManager.arch",
        "compile": f"{_BASE}.dsl:BaseDSL.compile_and_cache",
        "settle_options": f"{_BASE}.compiler:CompileOptions.apply_envar_settings",
        "KeepPTX": f"{_BASE}.compiler:KeepPTX",
        "DumpDir": f"{_BASE}.compiler:DumpDir",
        "GenerateLineInfo": f"{_BASE}.compiler:GenerateLineInfo",
        "Error": f"{_BASE}.common:DSLBaseError",
        "Engine": "cutlass._mlir.execution_engine:ExecutionEngine",
        "Type": "cutlass._mlir.ir:Type",
        "Context": "cutlass._mlir.ir:Context",
        "call": f"{_BASE}.jit_executor:JitCompiledFunction.__call__",
        "run": f"{_BASE}.jit_executor:JitCompiledFunction.run_compiled_program",
        "run_loaded": f"{_BASE}.jit_executor:JitExecutor.run_compiled_program",
        "load": "cutlass.cutlass_dsl.cuda_jit_executor:CudaDialectJitCompiledFunction.to",
        "call_kernel": "cutlass.cutlass_dsl.cutlass:KernelLauncher.__init__",
        "tensor_type": "cutlass.cute.runtime:_Tensor.mlir_type",
        "tensor_space": "cutlass.cute.runtime:_Tensor.memspace",
        "tensor_pointers": "cutlass.cute.runtime:_Tensor.__c_pointers__",
        "HardwareInfo": "cutlass.utils.hardware_info:HardwareInfo",
        "start_context": f"{_BASE}.runtime.cuda:initialize_cuda_context",
        "older_benchmark": "cutlass.cute.testing:benchmark",
        "benchmark": "cutlass.testing:benchmark",
    },
    _unsupported,
)
# These can be imported only beside apache-tvm-ffi.
FFI_MODULE = "cutlass.cutlass_dsl.tvm_ffi_provider"
FFI_PRIVATE = PrivateNames(
    {
        "entry_point": f"{FFI_MODULE}:TVMFFIJitCompiledFunctionWithKwargs._create_tvm_ffi_function",
        "function_at": "tvm_ffi:Function.__from_mlir_packed_safe_call__",
        "from_dlpack": "tvm_ffi:from_dlpack",
    },
    _unsupported,
)


def original_code(function: Any) -> Any:
    return getattr(function, "_original_code", function.__code__)


def decoration_of(function: Any) -> tuple[str, bool]:
    """The decorator's name, and whether it rewrites the function's control flow."""
    with PRIVATE.reading_internals():
        return function._decorator_kind, function._preprocess_enabled


def place_at(function: Any, other: Any) -> None:
    """Make a decorated function say that it is defined where the other is."""
    with PRIVATE.reading_internals():
        function.__wrapped__._decorator_location = other.__wrapped__._decorator_location
