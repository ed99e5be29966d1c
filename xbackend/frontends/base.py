"""What every backend offers."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from xbackend.model import given
from xbackend.model.launch import Launch
from xbackend.model.options import DEFAULTS, UNSET
from xbackend.model.runs.key import Parameters

# As they were before any frontend ran.
FIRST_VARIABLES = dict(os.environ)


@dataclass(frozen=True)
class Request:
    launch: Launch
    arch: str
    # The .cu file in which a kernel given by name is found.
    cuda_source: Path
    # Compiling writes here, and binding reads it back.
    folder: Path
    options: Parameters = field(default_factory=dict)
    # Compiling adds the files that a compiler read, and those where a new file would change the build.
    read: list[Path] = field(default_factory=list)
    sought: list[Path] = field(default_factory=list)

    def option(self, name: str) -> Any:
        """None if it is left to the variant. The others are set always, so that no default decides."""
        value = self.options.get(name, DEFAULTS[name])
        return None if value == UNSET else value


@dataclass(frozen=True)
class Build:
    kernel: str
    cubin: bytes
    ptx: str | None = None
    flags: tuple[str, ...] = ()
    tools: Mapping[str, str] = field(default_factory=dict)
    ptxas_log: str = ""
    ir: str | None = None
    dynamic_shared_bytes: int = 0
    # The Triton that Inductor wrote, and the file name under which the line information knows it.
    generated: str | None = None
    generated_file: str = ""
    # Of a known launch: each parameter's value if it is an integer, and the block's sizes.
    arguments: tuple[int | None, ...] = ()
    block: tuple[int, ...] = ()
    # Static and dynamic together, where only that is known.
    all_shared_bytes: int = 0


@dataclass(frozen=True)
class Candidate:
    """A build of a user's kernel. An autotuner has several."""

    build: Build
    config: Parameters = field(default_factory=dict)
    chosen: bool = False
    # Why this one cannot be built. Its build then holds only the kernel's name.
    refusal: str = ""


def block_of(constants: Mapping[str, Any]) -> tuple[int, ...]:
    """The block's sizes, if the user gave them. A CUDA or Numba kernel does not know its own."""
    return given.block_of(constants.get("block"))


@dataclass(frozen=True)
class Bound:
    """A launch with its arguments converted. A baseline's call may return its result."""

    call: Callable[[], Any]
    # What the frontend itself picked for these arguments, where it has a choice.
    cubin: bytes | None = None


class Backend(Protocol):
    def compile(self, request: Request) -> Sequence[Build]:
        """Needs no GPU. A baseline has none, since only a launch shows which code a library picks."""

    def bind(self, request: Request, arguments: Sequence[Any], multiprocessors: int) -> Bound:
        """`arguments` are torch tensors and Python numbers."""


class Frontend(Protocol):
    def specialise(
        self, kernel: Any, args: Sequence[Any], constants: Mapping[str, Any], arch: str, folder: Path
    ) -> list[Candidate]:
        """A user's kernel as a launch with these arguments would compile it, with its own options."""
