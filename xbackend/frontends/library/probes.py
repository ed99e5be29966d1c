"""Compile and launch a probe's baseline."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from xbackend.frontends.base import Bound, Request
from xbackend.frontends.cuda import extension
from xbackend.frontends.output import captured_output


def compile(request: Request) -> tuple[()]:
    """Build a C++ baseline. It takes the launch's arguments and then a stream, and returns a cudaError_t."""
    if isinstance(request.launch.kernel, str):
        arguments = ", ".join((*extension.call_arguments(request), "stream"))
        statement = f"const cudaError_t status = {request.launch.kernel}({arguments});"
        with captured_output():
            extension.build(request, statement)
    return ()


def bind(request: Request, arguments: Sequence[Any], multiprocessors: int) -> Bound:
    if isinstance(request.launch.kernel, str):
        return Bound(extension.entry_point(request, arguments))
    return Bound(partial(request.launch.kernel, *arguments))
