"""A user's own Numba kernel."""

import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy
from numba.cuda import dispatcher, types
from numba.cuda.np import numpy_support

from xbackend.errors import UsageError
from xbackend.frontends.base import block_of, integers
from xbackend.frontends.numba.private import PRIVATE
from xbackend.frontends.numba.probes import compile_kernel, linkable_lines, parameter_values
from xbackend.model.code.build import Build
from xbackend.model.code.kernel import LaunchFacts
from xbackend.toolchain.user_code import is_users

_PLACE = re.compile(r'File "([^"\n]+)", line (\d+)')
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def specialise(
    kernel: Any, args: Sequence[Any], constants: Mapping[str, Any], arch: str, folder: Path
) -> list[Build]:
    if not isinstance(kernel, dispatcher.CUDADispatcher) or kernel.targetoptions.get("device"):
        raise UsageError(
            "pass a @cuda.jit kernel itself, without [grid, block]; a device function is not one"
        )
    function = kernel.py_func
    parameters = inspect.signature(function).parameters
    block = () if "block" in parameters else block_of(constants)
    try:
        bound = inspect.signature(function).bind(
            *args, **{k: v for k, v in constants.items() if k != "block" or not block}
        )
    except TypeError as error:
        names = ", ".join(parameters)
        raise UsageError(f"{function.__name__}({names}): {error}; pass what a launch would") from None
    signature = tuple(_type_of(kernel, value) for value in bound.args)
    if not PRIVATE.of(kernel, "can_compile"):
        signature = _nearest_signature(kernel, signature)
    build = compile_kernel(kernel, signature, arch, _line_info_option(kernel), {})[1]
    return [
        replace(
            build,
            launch=LaunchFacts(block=block, arguments=integers(parameter_values(signature, bound.args))),
        )
    ]


def _line_info_option(kernel: Any) -> dict[str, bool]:
    return {"lineinfo": not kernel.targetoptions["debug"]}


def _nearest_signature(kernel: Any, signature: tuple[Any, ...]) -> tuple[Any, ...]:
    """The nearest of the kernel's explicit signatures, to which it converts its arguments."""
    declared = [overload.signature for overload in kernel.overloads.values()]
    if nearest := kernel.typingctx.resolve_overload(kernel.py_func, declared, signature, {}):
        return tuple(nearest.args)
    raise UsageError(f"the arguments {signature} match no signature of {kernel.py_func.__name__}: {declared}")


def _type_of(kernel: Any, value: Any) -> Any:
    torch = sys.modules.get("torch")
    if not (torch and isinstance(value, torch.Tensor)):
        if isinstance(value, tuple) and not hasattr(value, "_fields"):
            return types.BaseTuple.from_types([_type_of(kernel, each) for each in value])
        return kernel.typeof_pyval(value)
    name = str(value.dtype).removeprefix("torch.")
    dtype = ml_dtypes.bfloat16 if name == "bfloat16" else getattr(numpy, name, None)
    if dtype is None:
        raise UsageError(
            f"Numba has no {name} arrays; pass a view as an integer type and convert in the kernel"
        )
    backwards = value.permute(tuple(reversed(range(value.dim()))))
    layout = "C" if value.is_contiguous() else "F" if backwards.is_contiguous() else "A"
    return types.Array(numpy_support.from_dtype(numpy.dtype(dtype)), value.dim(), layout)


def fault_of(error: BaseException) -> tuple[str, str, int] | None:
    """The message, file and line of a compile error."""
    text = _COLOUR.sub("", str(error))
    place = next((found for found in _PLACE.finditer(text) if is_users(found[1])), None)
    if place is None or not type(error).__module__.startswith("numba"):
        return None
    lines = (line for line in text.splitlines() if line.strip() and not line.startswith("Failed in "))
    return f"{type(error).__name__}: {next(lines, '')}", place[1], int(place[2])


def reduce(value: Any) -> tuple[Any, ...] | None:
    """Pickle a kernel with its explicit signatures, which Numba would lose, and with line information."""
    if not isinstance(value, dispatcher.CUDADispatcher):
        return None
    declared = (
        ()
        if PRIVATE.of(value, "can_compile") or value.targetoptions.get("device")
        else tuple(value.overloads)
    )
    return _rebuild, (
        value.py_func,
        value.targetoptions | _line_info_option(value),
        declared,
        PRIVATE.of(value, "is_specialised"),
    )


@cache
def _keep_lines_linkable() -> None:
    """Patch Numba for the rest of a worker's life, since its copy compiles whenever it is first launched."""
    linkable_lines().start()


def _rebuild(function: Any, options: dict[str, Any], declared: Sequence[Any], specialized: bool) -> Any:
    _keep_lines_linkable()
    kernel = dispatcher.CUDADispatcher(function, targetoptions=options)
    for signature in declared:
        kernel.compile(signature)
    if declared:
        PRIVATE.set(kernel, "is_specialised", specialized)
        kernel.disable_compile()
    return kernel
