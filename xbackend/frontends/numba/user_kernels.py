"""A user's own Numba kernel."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from numba.cuda import dispatcher, types

from xbackend.errors import UsageError
from xbackend.frontends.base import integers
from xbackend.frontends.numba.given import bound_arguments, fault_of, with_lines
from xbackend.frontends.numba.private import PRIVATE
from xbackend.frontends.numba.probes import compile_kernel, linkable_lines, parameter_values
from xbackend.frontends.numba.signatures import declare, declared_signatures, type_of
from xbackend.model.code.build import Build
from xbackend.model.code.kernel import LaunchFacts

__all__ = ["fault_of", "reduce", "specialise"]


def specialise(
    kernel: Any, args: Sequence[Any], constants: Mapping[str, Any], arch: str, folder: Path
) -> list[Build]:
    values, block = bound_arguments(kernel, dispatcher.CUDADispatcher, args, constants)
    signature = tuple(type_of(PRIVATE, types, kernel.typeof_pyval, value) for value in values)
    if not PRIVATE.of(kernel, "can_compile"):
        signature = _nearest_signature(kernel, signature)
    build = compile_kernel(kernel, signature, arch, with_lines(kernel), {})[1]
    return [
        replace(
            build,
            launch=LaunchFacts(block=block, arguments=integers(parameter_values(signature, values))),
        )
    ]


def _nearest_signature(kernel: Any, signature: tuple[Any, ...]) -> tuple[Any, ...]:
    """The nearest of the kernel's explicit signatures, to which it converts its arguments."""
    declared = [overload.signature for overload in kernel.overloads.values()]
    if nearest := kernel.typingctx.resolve_overload(kernel.py_func, declared, signature, {}):
        return tuple(nearest.args)
    raise UsageError(f"the arguments {signature} match no signature of {kernel.py_func.__name__}: {declared}")


def reduce(value: Any) -> tuple[Any, ...] | None:
    """Pickle a kernel with its explicit signatures, which Numba would lose, and with line information."""
    if not isinstance(value, dispatcher.CUDADispatcher):
        return None
    options, declared = value.targetoptions | with_lines(value), declared_signatures(PRIVATE, value)
    return _rebuild, (value.py_func, options, declared, PRIVATE.of(value, "is_specialised"))


@cache
def _keep_lines_linkable() -> None:
    """Patch Numba for the rest of a worker's life, since its copy compiles whenever it is first launched."""
    linkable_lines().start()


def _rebuild(function: Any, options: dict[str, Any], declared: Sequence[Any], specialized: bool) -> Any:
    _keep_lines_linkable()
    kernel = declare(dispatcher.CUDADispatcher(function, targetoptions=options), declared)
    if declared:
        PRIVATE.set(kernel, "is_specialised", specialized)
    return kernel
