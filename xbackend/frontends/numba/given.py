"""A user's kernel, its arguments and its errors, where Numba and numba-cuda-mlir take them alike."""

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from xbackend.errors import UsageError
from xbackend.frontends.base import block_of
from xbackend.frontends.failures import COLOUR
from xbackend.frontends.host_memory import LaunchMemory
from xbackend.frontends.stand_in import current_gpu
from xbackend.isa.cubin import code_sha256
from xbackend.model.code.build import Build
from xbackend.toolchain.user_code import is_users

_PLACE = re.compile(r'File "([^"\n]+)", line (\d+)')


def bound_arguments(
    kernel: Any, kind: type, args: Sequence[Any], constants: Mapping[str, Any]
) -> tuple[tuple[Any, ...], tuple[int, ...]]:
    """The value of each of the kernel's parameters, and the block if that is among the constants."""
    if kind not in type(kernel).__mro__ or kernel.targetoptions.get("device"):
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
    return bound.args, block


def with_lines(kernel: Any) -> dict[str, bool]:
    """The option that adds line information, which a debug build has already."""
    return {"lineinfo": not kernel.targetoptions["debug"]}


def lined_if_same(lined: Build, cubin: bytes, name: str, function: Any) -> Build:
    """The code that a launch loads. It has line information if adding that has changed no instruction."""
    if code_sha256(lined.cubin, lined.kernel) == code_sha256(cubin, name):
        return lined
    current_gpu().note(
        f"line information would change the code of {function.__name__}, so it has none; "
        "for source lines, pass lineinfo=True to cuda.jit"
    )
    flags = tuple(each for each in lined.flags if not each.startswith("lineinfo"))
    return Build(name, cubin, flags=flags, tools=lined.tools)


def taken_error(memory: LaunchMemory, cubin: bytes, variable: str) -> int:
    """The code of the exception that a kernel with `debug=True` has recorded, or 0. This clears it."""
    recorded = memory.variable(cubin, variable) if variable.encode() in cubin else None
    if recorded is None:
        return 0
    code, recorded[:4] = int(recorded[:4].view(numpy.int32)[0]), 0
    return code


def fault_of(error: BaseException) -> tuple[str, str, int] | None:
    """The message, file and line of a compile error."""
    text = COLOUR.sub("", str(error))
    place = next((found for found in _PLACE.finditer(text) if is_users(found[1])), None)
    if place is None or not type(error).__module__.startswith("numba"):
        return None
    lines = (line for line in text.splitlines() if line.strip() and not line.startswith("Failed in "))
    return f"{type(error).__name__}: {next(lines, '')}", place[1], int(place[2])
