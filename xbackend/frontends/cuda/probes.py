"""Compile and launch a probe's CUDA variant."""

import re
from collections.abc import Sequence
from typing import Any

from xbackend.errors import UsageError
from xbackend.frontends.base import Bound, Request, integers
from xbackend.frontends.cuda import extension
from xbackend.frontends.cuda.flags import stated_nvcc_flags
from xbackend.frontends.output import captured_output
from xbackend.isa.cubin import code_sections
from xbackend.model.code.build import Build
from xbackend.model.code.kernel import LaunchFacts
from xbackend.model.launch import CLUSTERS
from xbackend.toolchain.tools import find_tool, program_version

_SIZES = """\
  if (config[6] > 48 * 1024)
    cudaFuncSetAttribute({kernel}, cudaFuncAttributeMaxDynamicSharedMemorySize, config[6]);
  const dim3 grid(config[0], config[1], config[2]), block(config[3], config[4], config[5]);
"""
_LAUNCH = """\
  {kernel}<<<grid, block, config[6], stream>>>({arguments});
  const cudaError_t status = cudaGetLastError();"""
_LAUNCH_IN_CLUSTERS = """\
  cudaLaunchAttribute cluster = {{cudaLaunchAttributeClusterDimension}};
  cluster.val.clusterDim = {{config[7], config[8], config[9]}};
  const cudaLaunchConfig_t launch = {{grid, block, config[6], stream, &cluster, 1}};
  cudaLaunchKernelEx({all_arguments});
  const cudaError_t status = cudaGetLastError();"""
_ADDED_BY_TORCH = re.compile(r"-std=c\+\+\d+|--expt-relaxed-constexpr|-D__CUDA_NO_\w+")


def compile(request: Request) -> tuple[Build]:
    kernel = request.launch.kernel
    if not isinstance(kernel, str):
        raise UsageError('a CUDA variant names its kernel as text, such as Launch("scale<float>", ...)')
    arguments = extension.call_arguments(request)
    statements = (_SIZES + (_LAUNCH_IN_CLUSTERS if CLUSTERS in request.launch.features else _LAUNCH)).format(
        kernel=kernel,
        arguments=", ".join(arguments),
        all_arguments=", ".join(("&launch", kernel, *arguments)),
    )
    with captured_output() as log:
        ptx, cubin = extension.build(request, statements, ("-Xptxas=-v",))
    nvcc = find_tool("nvcc")
    build = Build(
        kernel=_symbol(kernel, list(code_sections(cubin))),
        cubin=cubin,
        ptx=ptx,
        flags=stated_nvcc_flags(
            (*extension.nvcc_flags(request), *dict.fromkeys(_ADDED_BY_TORCH.findall(log.text)))
        ),
        tools={"nvcc": program_version(nvcc), "ptxas": program_version(nvcc.with_name("ptxas"))},
        ptxas_log=log.text,
        dynamic_shared_bytes=request.launch.shared_bytes,
        launch=LaunchFacts(arguments=integers(request.launch.args)),
    )
    return (build,)


def _symbol(kernel: str, symbols: list[str]) -> str:
    """The launched kernel's symbol. The cubin also holds every non-template kernel of the file."""
    name = kernel.partition("<")[0].rpartition("::")[2].strip()
    matches = [
        symbol for symbol in symbols if symbol == name or re.search(rf"{len(name)}{re.escape(name)}", symbol)
    ]
    if len(matches) != 1:
        raise UsageError(f"{len(matches)} compiled kernels are called {name}; give each kernel its own name")
    return matches[0]


def bind(request: Request, arguments: Sequence[Any], multiprocessors: int) -> Bound:
    launch = request.launch
    config = (*launch.grid_dimensions(multiprocessors), *launch.block_dimensions, launch.shared_bytes)
    return Bound(extension.entry_point(request, arguments, (*config, *launch.cluster_dimensions)))
