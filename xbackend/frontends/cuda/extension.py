"""Build and call CUDA C++ through torch's cpp_extension, without torch's headers.

The headers alone would cost some twenty seconds a build. A generated `extern "C"` entry point,
called through ctypes, needs none of them.
"""

import ctypes
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import cpp_extension

from xbackend.errors import UsageError
from xbackend.frontends.base import Request
from xbackend.frontends.cuda.nvcc import headers_of
from xbackend.frontends.cuda.source import link_source
from xbackend.frontends.tensor_maps import encoded_map
from xbackend.model.arch import arch_number, with_all_features
from xbackend.model.launch import Scalar, Tensor, TensorMap
from xbackend.toolchain.tools import cuda_library, find_tool

ENTRY_SOURCE = "entry.cu"
_LIBRARY = "extension.so"
_EMPTY_ARCHIVE = b"!<arch>\n"
_SCALARS: dict[str, tuple[str, Any]] = {
    "int32": ("int", ctypes.c_int32),
    "int64": ("long long", ctypes.c_int64),
    "float32": ("float", ctypes.c_float),
    "float64": ("double", ctypes.c_double),
}
_PASSED = {Scalar: "{}", Tensor: "xbackend::Pointer{{{}}}", TensorMap: "xbackend::TensorMap{{{}}}"}
_ENTRY = """\
#include "source/{source}"

namespace xbackend {{
// Takes whichever pointer type the kernel declares.
struct Pointer {{
  void* address;
  template <class T> operator T*() const {{ return static_cast<T*>(address); }}
}};
// Becomes the CUtensorMap that the kernel takes by value, or any other struct of its size.
struct TensorMap {{
  void* bytes;
  template <class T> operator T() const {{
    static_assert(sizeof(T) == 128, "a TensorMap needs a parameter `const __grid_constant__ CUtensorMap`");
    T map;
    __builtin_memcpy(&map, bytes, sizeof(T));
    return map;
  }}
}};
}}

extern "C" const char* xbackend_call(cudaStream_t stream, const unsigned* config{parameters}) {{
  {statements}
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}}
"""


def nvcc_flags(request: Request) -> tuple[str, ...]:
    number, cap = with_all_features(request.arch).removeprefix("sm_"), request.option("max_registers")
    exact = ("--ftz=false", "--prec-div=true", "--prec-sqrt=true")
    # nvcc's own -O is the host compiler's. A debug build is unoptimised, and has its line information.
    optimised = [f"-Xptxas=-O{request.option('opt_level')}"]
    if request.option("line_info"):
        optimised.append("-lineinfo")
    return (
        f"-gencode=arch=compute_{number},code=sm_{number}",
        "-O3",
        *(("--use_fast_math",) if request.option("fast_math") else exact),
        f"--fmad={str(request.option('fma_contraction')).lower()}",
        *(("-G",) if request.option("debug") else optimised),
        *([f"--maxrregcount={cap}"] if cap else []),
    )


def call_arguments(request: Request) -> list[str]:
    return [_PASSED[type(each)].format(f"a{index}") for index, each in enumerate(request.launch.args)]


def build(request: Request, statements: str, extra_flags: Sequence[str] = ()) -> tuple[str, bytes]:
    """Build the source with an entry point that runs `statements`, which must declare `status`.

    Returns the PTX, and the cubin that nvcc embeds in the library.
    """
    if not request.source.is_file():
        raise UsageError(f"{request.source.name} is missing; it must define {request.launch.kernel}")
    parameters = "".join(
        f", {_SCALARS[argument.dtype][0] if isinstance(argument, Scalar) else 'void*'} a{index}"
        for index, argument in enumerate(request.launch.args)
    )
    entry = request.folder / ENTRY_SOURCE
    entry.write_text(_ENTRY.format(source=request.source.name, parameters=parameters, statements=statements))
    home = find_tool("nvcc").parents[1]
    cpp_extension.CUDA_HOME = str(home)
    # cpp_extension looks for ninja on PATH, which lacks a virtual environment that was not activated.
    if (scripts := sysconfig.get_path("scripts")) not in os.get_exec_path():
        os.environ["PATH"] = os.pathsep.join((*os.get_exec_path(), scripts))
    name = "xbackend_" + request.folder.name.replace("-", "_")
    link_source(request.source, request.folder)
    (kept := request.folder / "kept").mkdir()
    built = cpp_extension.load(
        name=name,
        sources=[str(entry)],
        extra_cuda_cflags=[*nvcc_flags(request), "--keep", "--keep-dir=kept", *extra_flags],
        extra_ldflags=_link_flags(home, request.folder),
        build_directory=str(request.folder),
        is_python_module=False,
        # Only then does ninja's output, which holds the compilers' logs, reach standard output.
        verbose=True,
    )
    sys.stdout.flush()
    Path(built or request.folder / f"{name}.so").rename(request.folder / _LIBRARY)
    read, sought = headers_of(request.source, request.folder, request.folder, nvcc_flags(request))
    request.read.extend(read)
    request.sought.extend(sought)
    ptx = _for_target(kept.glob("*.ptx"), request.arch).read_text()
    cubin = _for_target(kept.glob("*.cubin"), request.arch).read_bytes()
    shutil.rmtree(kept)
    return ptx, cubin


def _for_target(paths: Iterable[Path], arch: str) -> Path:
    """The file that nvcc kept for this architecture. NVCC_APPEND_FLAGS may have added other targets."""
    own = re.compile(rf"_{arch_number(arch)}[af]?\.")
    return max(paths, key=lambda path: (bool(own.search(path.name)), path.stat().st_size))


def _link_flags(home: Path, folder: Path) -> list[str]:
    """Flags that let the linker find every library that cpp_extension names."""
    (link := folder / "link").mkdir()
    # NVIDIA's wheels ship it only as libcudart.so.13.
    if not any(home.glob("lib*/libcudart.so")):
        (link / "libcudart.so").symlink_to(cuda_library("cudart"))
    # A torch for the CPU lacks these, and the entry point calls nothing in them.
    if torch.version.cuda is None:
        for name in ("c10_cuda", "torch_cuda"):
            (link / f"lib{name}.a").write_bytes(_EMPTY_ARCHIVE)
    return ["-Llink"]


def _c_value(spec: Tensor | TensorMap | Scalar, value: Any) -> Any:
    if isinstance(spec, TensorMap):
        return ctypes.create_string_buffer(encoded_map(spec, value))
    return _SCALARS[spec.dtype][1](value) if isinstance(spec, Scalar) else ctypes.c_void_p(value.data_ptr())


def entry_point(request: Request, arguments: Sequence[Any], config: Sequence[int] = ()) -> Callable[[], None]:
    function = ctypes.CDLL(str(request.folder / _LIBRARY)).xbackend_call
    function.restype = ctypes.c_char_p
    converted = [_c_value(*each) for each in zip(request.launch.args, arguments, strict=True)]
    packed = (ctypes.c_uint * len(config))(*config)

    def call() -> None:
        if error := function(ctypes.c_void_p(torch.cuda.current_stream().cuda_stream), packed, *converted):
            raise RuntimeError(f"CUDA error: {error.decode()}")

    return call
