"""numba-cuda-mlir on a stand-in GPU. Its Python side picks and compiles each kernel as for a real launch."""

import enum
import functools
import threading
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xbackend.errors import Unsupported
from xbackend.frontends.host_memory import LaunchMemory
from xbackend.frontends.numba.absent_driver import absent_driver
from xbackend.frontends.numba.arrays import array_argument
from xbackend.frontends.numba.given import lined_if_same, taken_error, with_lines
from xbackend.frontends.numba.signatures import declare, declared_signatures
from xbackend.frontends.numba_mlir.compiling import (
    array_parameters,
    compile_kernel,
    copy_of,
    overload_for,
)
from xbackend.frontends.numba_mlir.private import PRIVATE
from xbackend.frontends.stand_in import Launched, Parameter, current_gpu
from xbackend.model.code.build import Build
from xbackend.simulating.configuration import Configuration

# Each launch patches the compiler for as long as it lasts.
_ONE_LAUNCH = threading.RLock()
_ERRORS: dict[str, type[Exception]] = {
    "ASSERTION": AssertionError,
    "INDEX": IndexError,
    "VALUE": ValueError,
    "ZERO_DIVISION": ZeroDivisionError,
}


@dataclass
class _Twin:
    """What is launched in a kernel's place on one architecture, so that a real launch compiles its own."""

    kernel: Any
    # What is simulated, by the cubin that a real launch would load.
    builds: dict[bytes, Build] = field(default_factory=dict)


_TWINS: weakref.WeakKeyDictionary[Any, dict[str, _Twin]] = weakref.WeakKeyDictionary()


def _twin_of(kernel: Any) -> _Twin:
    arch, known = current_gpu().arch, _TWINS.setdefault(kernel, {})
    if arch not in known:
        known[arch] = _Twin(declare(copy_of(kernel, {}), declared_signatures(PRIVATE, kernel)))
    return known[arch]


def _build_of(twin: _Twin, compiled: Any) -> Build:
    cubin, name = bytes(compiled.metadata["cubin"]), compiled.metadata["func_name"]
    if cubin not in twin.builds:
        options = with_lines(twin.kernel)
        # The compiler has given its warnings already.
        with warnings.catch_warnings(action="ignore"):
            twin.builds[cubin] = compile_kernel(
                twin.kernel, compiled.signature.args, current_gpu().arch, options
            )[1]
    return lined_if_same(twin.builds[cubin], cubin, name, twin.kernel.py_func)


def _names(function: Any, values: Sequence[Any]) -> Iterator[str]:
    """A name for each value, and for each item of those that are tuples."""

    def leaves(name: str, value: Any) -> Iterator[str]:
        if not isinstance(value, tuple | list):
            yield name
        for index, item in enumerate(value) if isinstance(value, tuple | list) else ():
            yield from leaves(f"{name}[{index}]", item)

    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    for position, value in enumerate(values):
        yield from leaves(names[position] if position < len(names) else f"argument {position}", value)


def _scalar(name: str, value: Any) -> list[Parameter]:
    value = value.value if isinstance(value, enum.Enum) else value
    if isinstance(value, int | np.integer):
        return [int(value)]
    if isinstance(value, float | complex | np.inexact | np.datetime64 | np.timedelta64):
        return [np.asarray(value).tobytes()]
    raise current_gpu().refuse(
        Unsupported(f"{name} is a {type(value).__name__}, which cannot be passed to a simulated kernel")
    )


def _parameters(twin: _Twin, args: Sequence[Any], memory: LaunchMemory) -> list[Parameter]:
    units = iter(PRIVATE.of(twin.kernel, "pick_or_compile")(list(args)).array_abi)
    parameters: list[Parameter] = []
    for name, value in zip(
        _names(twin.kernel.py_func, PRIVATE.get("compile_types").values), args, strict=True
    ):
        if hasattr(value, "shape") and not isinstance(value, np.generic):
            array, unit_bytes = array_argument(PRIVATE, value, name, memory, []), next(units)[0]
            parameters += array_parameters(
                array.ptr, array.shape, [step // unit_bytes for step in array.strides]
            )
        else:
            parameters += _scalar(name, value)
    return parameters


def _launch(twin: _Twin, sizes: Sequence[Any], *args: Any, **token: Any) -> None:
    _, grid, block, _, shared_bytes, cluster = sizes
    memory = current_gpu().launch_memory()
    parameters, compiled = _parameters(twin, args, memory), overload_for(twin.kernel, args)
    build = _build_of(twin, compiled)
    configuration = Configuration(
        tuple(grid),
        tuple(block),
        int(shared_bytes or 0),
        cluster=tuple(cluster) if cluster else None,
        cooperative=bool(compiled.metadata.get("use_cooperative")),
    )
    launched = Launched("numba_mlir", build.kernel, build.cubin, configuration, parameters, lambda: build)
    current_gpu().launch(launched, memory)
    if twin.kernel.targetoptions["debug"]:
        _raise_kernels_error(twin, build, memory)


def _raise_kernels_error(twin: _Twin, build: Build, memory: LaunchMemory) -> None:
    """Raise the exception that a kernel with `debug=True` has recorded, if it has."""
    if code := taken_error(memory, build.cubin, PRIVATE.get("error_variable")):
        kind = PRIVATE.get("ErrorCode")(code).name
        cause = kind.lower().replace("_", " ")
        raise _ERRORS.get(kind, RuntimeError)(f"{cause} error in the kernel {twin.kernel.py_func.__name__}")


def _call(call: Any, configured: Any, *args: Any) -> Any:
    """Launch the kernel's twin, with a launcher of ours in place of the one in C++."""
    sizes, twin = PRIVATE.of(configured, "sizes"), _twin_of(PRIVATE.of(configured, "dispatcher"))
    twin.kernel.extensions = PRIVATE.of(configured, "dispatcher").extensions
    with _ONE_LAUNCH, PRIVATE.replaced("Launcher", lambda *sizes: functools.partial(_launch, twin, sizes)):
        own = twin.kernel[sizes["grid"], sizes["block"], None, sizes["sharedmem"], sizes["cluster"]]
        return call(own, *args)


@contextmanager
def standing_in() -> Iterator[None]:
    PRIVATE.check()
    with (
        absent_driver(PRIVATE),
        PRIVATE.wrapped("call", _call),
        PRIVATE.replaced("warns_of_copies", False),
        PRIVATE.replaced("set_carveout", lambda *_: None),
    ):
        yield
