"""Compile and launch a probe's Gluon variant, as Triton's are."""

from xbackend.errors import UsageError
from xbackend.frontends.base import Request
from xbackend.frontends.gluon import is_gluon
from xbackend.frontends.triton import probes
from xbackend.frontends.triton.probes import bind, parameters
from xbackend.model.code.build import Build

__all__ = ["bind", "compile", "parameters"]


def compile(request: Request) -> tuple[Build]:
    if not is_gluon(request.launch.kernel):
        raise UsageError("a Gluon variant's kernel must be a @gluon.jit function; Triton's go in triton/")
    return probes.compile(request)
