"""Numba on a stand-in GPU. Its dispatcher picks and compiles each kernel as for a real launch."""

import ctypes
import threading
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from numba.cuda.cudadrv import driver

from xbackend.frontends.host_memory import LaunchMemory
from xbackend.frontends.numba.absent_driver import absent_driver
from xbackend.frontends.numba.arrays import array_argument
from xbackend.frontends.numba.given import lined_if_same, taken_error
from xbackend.frontends.numba.private import PRIVATE
from xbackend.frontends.numba.probes import compile_kernel
from xbackend.frontends.stand_in import (
    Launched,
    Parameter,
    Pointer,
    current_gpu,
    function_in,
)
from xbackend.model.code.build import Build
from xbackend.model.code.occupancy import most_threads
from xbackend.simulating.configuration import Configuration

# Each launch patches Numba for as long as it lasts.
_ONE_LAUNCH = threading.RLock()
# For each of Numba's kernels, its Build with line information on each architecture.
_BUILDS: weakref.WeakKeyDictionary[Any, dict[str, Build]] = weakref.WeakKeyDictionary()


def _build_of(dispatcher: Any, kernel: Any) -> Build:
    arch, known = current_gpu().arch, _BUILDS.setdefault(kernel, {})
    if arch not in known:
        options = {"lineinfo": not kernel.debug}
        # Numba has given its warnings already, and would add one for a function without a source file.
        with warnings.catch_warnings(action="ignore"):
            known[arch] = compile_kernel(dispatcher, kernel.argument_types, arch, options, {})[1]
    cubin = bytes(kernel.library.get_cubin().code)
    return lined_if_same(known[arch], cubin, kernel.entry_name, dispatcher.py_func)


def _parameters(
    kernel: Any, names: Sequence[str], args: Sequence[Any], memory: LaunchMemory, kept: list[Any]
) -> list[Parameter]:
    values: list[Any] = []
    for name, kind, value in zip(names, kernel.argument_types, args, strict=False):
        with PRIVATE.replaced(
            "wrap_argument", lambda each, name=name: array_argument(PRIVATE, each, name, memory, kept)
        ):
            PRIVATE.of(kernel, "prepare_argument")(kind, value, 0, kept, values)
    return list(map(_parameter, values))


def _parameter(value: Any) -> Parameter:
    if isinstance(value, ctypes.c_float | ctypes.c_double):
        return bytes(value)
    return value if isinstance(value, Pointer) else int(getattr(value, "value", value))


def _launch(
    dispatcher: Any, kernel: Any, args: Sequence[Any], grid: Any, block: Any, stream: Any, shared_bytes: int
) -> None:
    build, memory = _build_of(dispatcher, kernel), current_gpu().launch_memory()
    code = dispatcher.py_func.__code__
    names = [
        *code.co_varnames[: code.co_argcount],
        *(f"argument {n}" for n in range(code.co_argcount, len(args))),
    ]
    # What must live until the launch is over. An extension adds what it wants called afterwards.
    kept: list[Any] = []
    parameters = _parameters(kernel, names, args, memory, kept)
    configuration = Configuration(tuple(grid), tuple(block), shared_bytes, cooperative=kernel.cooperative)
    launched = Launched("numba", build.kernel, build.cubin, configuration, parameters, lambda: build)
    current_gpu().launch(launched, memory)
    if kernel.debug:
        _raise_kernels_error(kernel, build, memory)
    for finish in filter(callable, kept):
        finish()


def _raise_kernels_error(kernel: Any, build: Build, memory: LaunchMemory) -> None:
    """Raise the exception that a kernel with `debug=True` has recorded, if it has."""
    if not (code := taken_error(memory, build.cubin, f"{build.kernel}__errcode__")):
        return
    kind, args, place = kernel.call_helper.get_exception(code)
    where = f"in {place[0]}, line {place[2]}" if place else "in a kernel"
    raise kind(", ".join((*map(str, args or ()), where)))


def _call(call: Any, dispatcher: Any, *args: Any) -> Any:
    """Make the launch that the dispatcher is about to make ours. A kernel does not know its own options."""
    with _ONE_LAUNCH, PRIVATE.replaced("launch", lambda *launch: _launch(dispatcher, *launch)):
        return call(dispatcher, *args)


def _loaded(library: Any) -> Any:
    """What the driver would say of a kernel. Numba does not keep it, so a real launch loads its own."""
    name = PRIVATE.of(library, "entry_name")
    used = function_in(bytes(library.get_cubin().code), name).resources
    threads = most_threads(current_gpu().arch, used.registers)
    return SimpleNamespace(
        name=name, attrs=driver.FuncAttr(used.registers, used.shared_bytes, used.stack_bytes, 0, threads)
    )


@contextmanager
def standing_in() -> Iterator[None]:
    PRIVATE.check()
    with (
        absent_driver(PRIVATE),
        PRIVATE.wrapped("call", _call),
        PRIVATE.replaced("bind", lambda kernel: None),
        PRIVATE.replaced("load", _loaded),
    ):
        yield
