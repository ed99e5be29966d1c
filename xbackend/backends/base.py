"""What every backend offers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from xbackend.model.key import Parameters
from xbackend.model.launch import Launch

# Every backend sets these explicitly, so that no result rests on a compiler's default.
MATH_MODE: Parameters = {"fast_math": False, "fma_contraction": True}


@dataclass(frozen=True)
class Request:
    launch: Launch
    arch: str
    # The .cu file in which a kernel given by name is found.
    cuda_source: Path
    # Compiling writes here, and binding reads it back.
    folder: Path


@dataclass(frozen=True)
class Build:
    kernel: str
    cubin: bytes
    ptx: str
    flags: tuple[str, ...]
    tools: Mapping[str, str]
    ptxas_log: str
    ir: str | None = None
    dynamic_shared_bytes: int = 0


@dataclass(frozen=True)
class Bound:
    """A launch with its arguments converted. A baseline's call may return its result."""

    call: Callable[[], Any]
    # What the frontend itself picked for these arguments, where it has a choice.
    cubin: bytes | None = None


class Backend(Protocol):
    def compile(self, request: Request) -> Build | None:
        """Needs no GPU. None for a baseline, whose code belongs to a library."""

    def bind(self, request: Request, arguments: Sequence[Any], multiprocessors: int) -> Bound:
        """`arguments` are torch tensors and Python numbers."""
