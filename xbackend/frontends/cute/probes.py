"""Compile and launch a probe's CuTe DSL variant. Its kernel gets a pointer for each tensor."""

import inspect
import json
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cutlass
import numpy
from cuda.bindings.driver import CUstream
from cutlass import cute
from cutlass.cute.runtime import make_ptr

from xbackend.errors import UsageError
from xbackend.frontends.base import Bound, Request, integers
from xbackend.frontends.cute import is_decorated
from xbackend.frontends.cute.compiling import compiling_for
from xbackend.frontends.cute.host_code import HostCode
from xbackend.frontends.cute.private import place_at
from xbackend.frontends.stand_in import StandInGpu, standing_in
from xbackend.model.code.build import Build
from xbackend.model.code.kernel import LaunchFacts
from xbackend.model.launch import CLUSTERS, Launch, Scalar
from xbackend.simulating.configuration import Configuration

_VECTOR_BYTES = 16
_PASSED_FILE = "passed.json"


def _element_type(dtype: str) -> Any:
    return getattr(cutlass, "BFloat16" if dtype == "bfloat16" else dtype.capitalize())


def _values(launch: Launch, numbers: Sequence[Any], grid: Sequence[int], stream: int) -> tuple[Any, ...]:
    """The arguments of the host function, from each tensor's address and each scalar's value."""

    def converted(spec: Any, number: Any) -> Any:
        if isinstance(spec, Scalar):
            return _element_type(spec.dtype)(number)
        alignment = _VECTOR_BYTES if spec.is_aligned(_VECTOR_BYTES) else spec.item_bytes
        return make_ptr(_element_type(spec.dtype), number, cutlass.AddressSpace.gmem, assumed_align=alignment)

    return tuple(map(converted, launch.args, numbers)), tuple(map(cutlass.Int32, grid)), CUstream(stream)


def _host_function(launch: Launch) -> Any:
    """Constants that the kernel does not take are settings of its launch, such as `min_blocks_per_mp`."""
    if not is_decorated(launch.kernel):
        raise UsageError("a cute variant's kernel must be a @cute.kernel function")
    taken = inspect.signature(launch.kernel).parameters
    constants = {name: each for name, each in launch.constants.items() if name in taken}
    settings = {name: each for name, each in launch.constants.items() if name not in taken}
    settings |= {"smem": launch.shared_bytes} if launch.shared_bytes else {}
    settings |= {"cluster": launch.cluster_dimensions} if CLUSTERS in launch.features else {}

    def host(values: Any, grid: Any, stream: Any) -> None:
        launch.kernel(*values, **constants).launch(
            grid=grid, block=launch.block_dimensions, stream=stream, **settings
        )

    # An instruction with no line of its own gets the host function's.
    place_at(decorated := cute.jit(host, preprocess=False), launch.kernel)
    return decorated


def _compile_variant(request: Request) -> tuple[Any, Build, list[int]]:
    """The compiled host function, its kernel, and the positions of the arguments that the kernel takes.

    Only the host code knows which unused ones were dropped, and how much shared memory was allocated. So it
    is run, with a telltale value for each argument.
    """
    launch, level = request.launch, request.option("opt_level")
    marks = [
        numpy.dtype(spec.dtype if isinstance(spec, Scalar) else "int64").type(_VECTOR_BYTES * (position + 1))
        for position, spec in enumerate(launch.args)
    ]
    values = _values(launch, [each.item() for each in marks], launch.grid_dimensions(1), 0)
    # Its default for signed division is about to change, and until then it warns.
    options = "--divmod-semantics=legacy" + (f" --ptxas-options '-O{level}'" if level != 3 else "")
    with compiling_for(lambda: request.arch, request.option("line_info")), warnings.catch_warnings():
        # Only the host code sets that.
        warnings.filterwarnings("ignore", "Skip auto `preferred_smem_carveout`")
        compiled = cute.compile(_host_function(launch), *values, options=options)
    launches: list[tuple[Build, Configuration, list[bytes]]] = []
    with standing_in(StandInGpu(request.arch, executes=False), only=["cute"]):
        addresses, _kept_alive = compiled.generate_execution_args(*values)
        HostCode(compiled, lambda *launched: launches.append(launched)).run(addresses)
    ((build, sizes, given),) = launches
    passed = list(map([each.tobytes() for each in marks].index, given))
    return compiled, replace(build, dynamic_shared_bytes=sizes.dynamic_shared_bytes), passed


def compile(request: Request) -> tuple[Build]:
    launch, (_, build, passed) = request.launch, _compile_variant(request)
    (request.folder / _PASSED_FILE).write_text(json.dumps(passed), encoding="utf-8")
    constants = (f"{name}={getattr(each, '__name__', each)}" for name, each in launch.constants.items())
    facts = LaunchFacts(arguments=integers(launch.args[position] for position in passed))
    return (replace(build, flags=(*build.flags, *constants), launch=facts),)


def parameters(request: Request, arguments: Sequence[Any], multiprocessors: int) -> list[Any]:
    return [arguments[position] for position in json.loads((request.folder / _PASSED_FILE).read_bytes())]


def bind(request: Request, arguments: Sequence[Any], multiprocessors: int) -> Bound:
    import torch

    launch, (compiled, build, _) = request.launch, _compile_variant(request)
    numbers = [
        spec.number if isinstance(spec, Scalar) else each.data_ptr()
        for spec, each in zip(launch.args, arguments, strict=True)
    ]
    stream = torch.cuda.current_stream().cuda_stream
    return Bound(
        partial(compiled, *_values(launch, numbers, launch.grid_dimensions(multiprocessors), stream)),
        build.cubin,
    )
