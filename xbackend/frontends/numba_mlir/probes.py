"""Compile and launch a probe's numba-cuda-mlir variant."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy
from numba_cuda_mlir import cuda
from numba_cuda_mlir.numba_cuda import types

from xbackend.errors import UsageError
from xbackend.frontends.base import Bound, Request, integers
from xbackend.frontends.numba.signatures import probe_signature
from xbackend.frontends.numba_mlir.compiling import array_parameters, compile_kernel
from xbackend.frontends.numba_mlir.private import PRIVATE
from xbackend.model.code.build import Build
from xbackend.model.code.kernel import LaunchFacts
from xbackend.model.launch import CLUSTERS, Launch, Scalar, Tensor


def _signature(launch: Launch) -> tuple[Any, ...]:
    if not isinstance(launch.kernel, PRIVATE.get("Dispatcher")):
        raise UsageError("a numba_mlir variant's kernel must be a @cuda.jit function of numba_cuda_mlir")
    return probe_signature(types, launch.args)


def _compile_variant(request: Request) -> tuple[Any, Build]:
    launch, debug = request.launch, request.option("debug")
    signature, own = _signature(launch), launch.kernel.targetoptions
    overrides = {
        "lineinfo": request.option("line_info") and not debug,
        "debug": debug,
        "opt": not debug,
        "opt_level": 0 if debug else 3,
        "fastmath": own["fastmath"] or request.option("fast_math"),
        "max_registers": request.option("max_registers") or own["max_registers"],
    }
    if (level := request.option("opt_level")) != 3 and not debug:
        overrides["ptxas_options"] = f"-O{level}"
    return compile_kernel(launch.kernel, signature, request.arch, overrides)


def compile(request: Request) -> tuple[Build]:
    launch, build = request.launch, _compile_variant(request)[1]
    request.read.extend(Path(each) for each in launch.kernel.targetoptions["link"] if isinstance(each, str))
    facts = LaunchFacts(arguments=integers(parameters(request, launch.args, 0)))
    return (replace(build, launch=facts, dynamic_shared_bytes=launch.shared_bytes),)


def parameters(request: Request, arguments: Sequence[Any], multiprocessors: int) -> list[Any]:
    values = []
    for spec, value in zip(request.launch.args, arguments, strict=True):
        if isinstance(spec, Tensor):
            values += array_parameters(value, spec.shape, spec.strides)
        else:
            values.append(value)
    return values


def bind(request: Request, arguments: Sequence[Any], multiprocessors: int) -> Bound:
    launch, (kernel, build) = request.launch, _compile_variant(request)
    # Its launch must not compile other code for a type that differs from the analysed one's.
    kernel.disable_compile()
    values = [
        numpy.dtype(spec.dtype).type(value) if isinstance(spec, Scalar) else _device_array(value, spec.dtype)
        for spec, value in zip(launch.args, arguments, strict=True)
    ]
    grid = launch.grid_dimensions(multiprocessors)
    cluster = launch.cluster_dimensions if CLUSTERS in launch.features else None
    with warnings.catch_warnings(action="ignore"):  # about grids too small to fill the GPU
        configured = kernel[grid, launch.block_dimensions, 0, launch.shared_bytes, cluster]
    return Bound(partial(configured, *values), build.cubin)


def _device_array(tensor: Any, dtype: str) -> Any:
    """Converted once, as Numba's are. Only DLPack can describe bfloat16."""
    return tensor if dtype == "bfloat16" else cuda.as_cuda_array(tensor, sync=False)
