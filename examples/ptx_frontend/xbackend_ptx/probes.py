"""Assemble a variant's PTX with ptxas, and launch it through the driver."""

import ctypes
import os
import shlex
import subprocess
from collections.abc import Sequence
from typing import Any

from xbackend.frontends import Bound, Build, LaunchFacts, Request, find_tool, integers
from xbackend.suite import Scalar

_C_TYPES = {
    "int32": ctypes.c_int32,
    "int64": ctypes.c_int64,
    "float32": ctypes.c_float,
    "float64": ctypes.c_double,
}


def compile(request: Request) -> list[Build]:
    cubin = request.folder / "module.cubin"
    flags = (
        f"--gpu-name={request.arch}",
        f"-O{request.option('opt_level')}",
        f"--fmad={str(request.option('fma_contraction')).lower()}",
        f"--def-load-cache={'ca' if request.option('load_through_l1') else 'cg'}",
        *shlex.split(os.environ.get("PTX_FRONTEND_FLAGS", "")),
    )
    line = [str(find_tool("ptxas")), "-v", *flags, str(request.source), "-o", str(cubin)]
    done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    facts = LaunchFacts(arguments=integers(request.launch.args))
    ptx = request.source.read_text(encoding="utf-8")
    return [Build(request.launch.kernel, cubin.read_bytes(), ptx, flags, ptxas_log=done.stderr, launch=facts)]


def bind(request: Request, arguments: Sequence[Any], multiprocessors: int) -> Bound:
    import torch
    from cuda.bindings import driver

    def checked(result: tuple[Any, ...]) -> Any:
        if result[0]:
            raise RuntimeError(f"CUDA error: {result[0].name}")
        return result[-1]

    launch, cubin = request.launch, (request.folder / "module.cubin").read_bytes()
    module = checked(driver.cuModuleLoadData(cubin))
    function = checked(driver.cuModuleGetFunction(module, launch.kernel.encode()))
    values = tuple(each.data_ptr() if torch.is_tensor(each) else each for each in arguments)
    types = tuple(
        _C_TYPES[each.dtype] if isinstance(each, Scalar) else ctypes.c_void_p for each in launch.args
    )
    sizes = (*launch.grid_dimensions(multiprocessors), *launch.block_dimensions, launch.shared_bytes)

    def call() -> None:
        stream = torch.cuda.current_stream().cuda_stream
        checked(driver.cuLaunchKernel(function, *sizes, stream, (values, types), 0))

    return Bound(call, cubin)
