"""Compile and launch a probe's Numba variant."""

import importlib.metadata
import pickle
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import ml_dtypes
import numpy
from numba import cuda
from numba.cuda import dispatcher, serialize, types

from xbackend.errors import UsageError
from xbackend.frontends.base import Bound, Request, integers
from xbackend.frontends.numba import FRONTEND
from xbackend.frontends.numba.absent_driver import linking_without_driver
from xbackend.frontends.numba.beyond_jit import (
    allow_shared_bytes,
    compiling_in_clusters,
    map_array,
    with_maps_as_arrays,
)
from xbackend.frontends.numba.private import PRIVATE
from xbackend.frontends.numba.signatures import probe_signature
from xbackend.model.arch import arch_number
from xbackend.model.code.build import Build
from xbackend.model.code.kernel import LaunchFacts
from xbackend.model.launch import Launch, Scalar, Tensor, TensorMap
from xbackend.toolchain.steering import stated_variables

# One module of numba-cuda 0.30 needs this alias, which numpy 2.5 removed, while it is imported.
with mock.patch.object(numpy, "row_stack", getattr(numpy, "row_stack", numpy.vstack), create=True):
    importlib.import_module("numba.cuda.np.arrayobj")

_LINES_FLAG = re.compile(r'i32 2(, !"Debug Info Version")')
_SAVED_KERNEL = "kernel.pickle"
# Without link-time optimisation, the PTX is the true source of the SASS.
_JIT_OPTIONS = {"lto": False, "lineinfo": True, "debug": False, "opt": True}


def _signature(launch: Launch) -> tuple[Any, ...]:
    if not isinstance(launch.kernel, dispatcher.CUDADispatcher):
        raise UsageError("a Numba variant's kernel must be a @cuda.jit function")
    return probe_signature(types, with_maps_as_arrays(launch).args)


def parameter_values(signature: Sequence[Any], values: Sequence[Any]) -> Iterator[Any]:
    """The value of each parameter of the compiled kernel, up to the first argument of another kind."""
    for kind, value in zip(signature, values, strict=True):
        if isinstance(kind, types.Array):
            item_bytes, strides = _layout(value)
            # An array is its allocation, its parent, two sizes, its data, its shape and its strides.
            yield from (None, None, prod(value.shape), item_bytes, value, *value.shape, *strides)
        elif isinstance(kind, types.Integer | types.Float | types.Boolean):
            yield value if isinstance(kind, types.Integer) else None
        else:
            return


def _layout(array: Any) -> tuple[int, Sequence[int]]:
    """The bytes of an element and of each stride, for a probe's, torch's or numpy's array."""
    if isinstance(array, Tensor):
        return array.item_bytes, [array.item_bytes * stride for stride in array.strides]
    if hasattr(array, "element_size"):
        return array.element_size(), [step * array.element_size() for step in array.stride()]
    return array.dtype.itemsize, array.strides


def linkable_lines() -> Any:
    """A patch that lets float16 kernels have both line information and link-time optimisation.

    Their arithmetic is linked from NVRTC, whose debug-info flag has another merge behaviour than Numba's.
    """
    compile_ir = PRIVATE.get("compile_ir")

    def compile_as_nvrtc(modules: Any, **options: Any) -> Any:
        if "gen-lto" in options:
            texts = [modules] if isinstance(modules, str) else modules
            modules = [_LINES_FLAG.sub(r"i32 1\1", each) for each in texts]
        return compile_ir(modules, **options)

    return PRIVATE.replaced("compile_ir", compile_as_nvrtc)


@contextmanager
def _compiling_for(capability: int, math: Mapping[str, bool], linking: Mapping[str, Any]) -> Iterator[None]:
    """Let Numba's own launch path compile for a GPU that is not there."""
    major, minor = divmod(capability, 10)
    device = SimpleNamespace(compute_capability=(major, minor))
    context = SimpleNamespace(device=device)
    compile_cuda, linker_options = PRIVATE.get("compile_cuda"), PRIVATE.get("LinkerOptions")

    def with_math(*args: Any, nvvm_options: dict[str, Any], **keywords: Any) -> Any:
        # Numba would expand its fastmath over the switches that are given here.
        return compile_cuda(
            *args, nvvm_options=nvvm_options | ({**math, "fastmath": False} if math else {}), **keywords
        )

    def with_lines_and_report(**options: Any) -> Any:
        # With link-time optimisation, it is the linker that generates the code.
        late = dict(math) if options["link_time_optimization"] else {}
        return linker_options(
            **options | {"lineinfo": True, "verbose": True, "no_cache": True, **late, **linking}
        )

    PRIVATE.check()
    with (
        PRIVATE.replaced("current_device", lambda: device),
        PRIVATE.replaced("compile_cuda", with_math),
        PRIVATE.replaced("devices", SimpleNamespace(get_context=lambda: context)),
        linking_without_driver(PRIVATE),
        PRIVATE.replaced("LinkerOptions", with_lines_and_report),
        linkable_lines(),
    ):
        yield


def compile_kernel(
    function: Any,
    signature: Sequence[Any],
    arch: str,
    overrides: Mapping[str, Any],
    math: Mapping[str, bool],
    linking: Mapping[str, Any] | None = None,
    may_optimise: bool = False,
) -> tuple[Any, Build]:
    """A new kernel from a dispatcher's function and options. The dispatcher stays as it is.

    With `may_optimise`, a kernel that links other code gets link-time optimisation, as `cuda.jit` gives it.
    Without that, each float16 operation would be a call. So does a kernel with `setmaxnreg`, which ptxas
    ignores in code that is yet to be linked.
    """
    options = function.targetoptions | overrides
    with _compiling_for(arch_number(arch), math, linking or {}):
        kernel = PRIVATE.get("Kernel")(function.py_func, tuple(signature), **options)
        library = kernel.library
        if (
            may_optimise
            and not options["lto"]
            and not options["debug"]
            and (PRIVATE.of(library, "linked_files") or "setmaxnreg" in library.get_asm_str())
        ):
            return compile_kernel(function, signature, arch, {**overrides, "lto": True}, math, linking)
        cubin = library.get_cubin()
        ptx = library.get_lto_ptx().rstrip("\0") if options["lto"] else library.get_asm_str()
        log = library.get_linkerinfo(PRIVATE.of(library, "capability")(None))
    from cuda.bindings import nvjitlink

    chosen = {name: options[name] for name in ("fastmath", "max_registers") if options.get(name)}
    flags = {name: options[name] for name in _JIT_OPTIONS} | chosen | dict(math) | dict(linking or {})
    return kernel, Build(
        kernel=kernel.entry_name,
        cubin=bytes(cubin.code),
        ptx=ptx,
        flags=(*(f"{name}={value}" for name, value in flags.items()), *stated_variables(FRONTEND)),
        tools={
            "numba-cuda": importlib.metadata.version("numba-cuda"),
            "ptxas": "nvJitLink " + ".".join(map(str, nvjitlink.version())),
        },
        ptxas_log=log,
        ir=library.get_llvm_str(),
    )


def _compile_variant(request: Request) -> tuple[Any, Build]:
    launch, debug = request.launch, request.option("debug")
    signature, own = _signature(launch), launch.kernel.targetoptions
    fast = request.option("fast_math") or bool(own.get("fastmath"))
    lines = request.option("line_info") and not debug
    overrides = _JIT_OPTIONS | {
        "lineinfo": lines,
        "debug": debug,
        "opt": not debug,
        "fastmath": own.get("fastmath") or fast,
        "max_registers": request.option("max_registers") or own.get("max_registers"),
    }
    math = {
        "fma": request.option("fma_contraction"),
        "ftz": fast,
        "prec_div": not fast,
        "prec_sqrt": not fast,
    }
    level = 0 if debug else request.option("opt_level")
    # nvJitLink takes any value but None as a yes.
    linking = {"ptxas_options": f"-O{level}"} | ({} if lines else {"lineinfo": None})
    with compiling_in_clusters(launch):
        return compile_kernel(launch.kernel, signature, request.arch, overrides, math, linking, True)


def compile(request: Request) -> tuple[Build]:
    kernel, build = _compile_variant(request)
    request.read.extend(
        Path(each) for each in PRIVATE.of(kernel.library, "linked_files") if isinstance(each, str)
    )
    # A kernel that links other files cannot be saved; binding then compiles it again.
    with suppress(RuntimeError, pickle.PicklingError):
        (request.folder / _SAVED_KERNEL).write_bytes(serialize.dumps(kernel))
    launch = with_maps_as_arrays(request.launch)
    facts = LaunchFacts(arguments=integers(parameter_values(_signature(launch), launch.args)))
    return (replace(build, launch=facts, dynamic_shared_bytes=launch.shared_bytes),)


def _with_map_arrays(launch: Launch, arguments: Sequence[Any]) -> list[Any]:
    return [
        map_array(spec, value) if isinstance(spec, TensorMap) else value
        for spec, value in zip(launch.args, arguments, strict=True)
    ]


def parameters(request: Request, arguments: Sequence[Any], multiprocessors: int) -> list[Any]:
    values = []
    for kind, value in zip(
        _signature(request.launch), _with_map_arrays(request.launch, arguments), strict=True
    ):
        values += (
            [0 if each is None else each for each in parameter_values([kind], [value])]
            if isinstance(kind, types.Array)
            else [value]
        )
    return values


def _load_kernel(request: Request) -> Any:
    saved = request.folder / _SAVED_KERNEL
    return pickle.loads(saved.read_bytes()) if saved.exists() else _compile_variant(request)[0]


def _device_array(tensor: Any, dtype: str) -> Any:
    if dtype != "bfloat16":
        return cuda.as_cuda_array(tensor, sync=False)
    # torch describes bfloat16 as two bytes of no type.
    described = {**tensor.__cuda_array_interface__, "typestr": numpy.dtype(ml_dtypes.bfloat16)}
    return cuda.from_cuda_array_interface(described, owner=tensor, sync=False)


def bind(request: Request, arguments: Sequence[Any], multiprocessors: int) -> Bound:
    launch, kernel = request.launch, _load_kernel(request)
    kernel.bind()
    allow_shared_bytes(PRIVATE.of(kernel.library, "load")(), launch.shared_bytes)
    function = dispatcher.CUDADispatcher(launch.kernel.py_func, launch.kernel.targetoptions | _JIT_OPTIONS)
    function.add_overload(kernel, _signature(launch))
    function.disable_compile()
    # Converted once: Numba would otherwise inspect and synchronise each tensor on every launch.
    values = [
        numpy.dtype(spec.dtype).type(value) if isinstance(spec, Scalar) else _device_array(value, spec.dtype)
        for spec, value in zip(
            with_maps_as_arrays(launch).args, _with_map_arrays(launch, arguments), strict=True
        )
    ]
    with warnings.catch_warnings(action="ignore"):  # about grids too small to fill the GPU
        configured = function[
            launch.grid_dimensions(multiprocessors), launch.block_dimensions, 0, launch.shared_bytes
        ]
    return Bound(partial(configured, *values), bytes(kernel.library.get_cubin().code))
