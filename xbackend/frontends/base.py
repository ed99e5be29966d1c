"""What the compiling modules of every frontend offer, and how they are loaded."""

import importlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, cast

from xbackend.errors import ToolError, Unsupported
from xbackend.frontends.stand_in import gpu_in_use
from xbackend.model import given
from xbackend.model.code.build import Build
from xbackend.model.frontend import UNSET, backends
from xbackend.model.launch import Launch, Scalar
from xbackend.model.options import default_options
from xbackend.model.runs.key import Parameters

# The environment as it was before any frontend changed it.
FIRST_VARIABLES = dict(os.environ)


@dataclass(frozen=True)
class Request:
    """One cell to compile or to launch."""

    launch: Launch
    arch: str
    # The probe's file with the frontend's `source_suffix`, in which a kernel given by name is found.
    source: Path
    # Compiling writes here, and binding reads it back.
    folder: Path
    options: Parameters = field(default_factory=dict)
    # Compiling adds the files that a compiler read, and those where a new file would change the build.
    read: list[Path] = field(default_factory=list)
    sought: list[Path] = field(default_factory=list)
    # Whether the simulator only samples its launches, for their time. Nobody then reads the result.
    is_sampled: bool = False

    def option(self, name: str) -> Any:
        """The option's value, or None if it is left to the variant. Pass every value on to the compiler."""
        value = self.options.get(name, default_options()[name])
        return None if value == UNSET else value


def integers(values: Iterable[Any]) -> tuple[int | None, ...]:
    """A launch's `arguments`, from one value for each parameter of the compiled kernel."""
    numbers = (each.number if isinstance(each, Scalar) else each for each in values)
    return tuple(int(each) if isinstance(each, Integral) else None for each in numbers)


def block_of(constants: Mapping[str, Any]) -> tuple[int, ...]:
    """The block's sizes, if the user gave them, for a kernel that does not know its own."""
    return given.block_of(constants.get("block"))


@dataclass(frozen=True)
class Bound:
    """A launch with its arguments converted. A baseline's call may return its result."""

    call: Callable[[], Any]
    # What the frontend itself picked for these arguments, where it has a choice.
    cubin: bytes | None = None


# Executes a build in the simulator, on a grid, with a tensor, a number or bytes for each of its parameters.
Simulate = Callable[[Build, tuple[int, int, int], Sequence[Any]], None]


class ProbeCompiler(Protocol):
    """The module that a manifest names as `probes`.

    For the simulator it may also define `parameters` or `simulated_calls`; see docs/frontends.md.
    """

    def compile(self, request: Request) -> Sequence[Build]:
        """Build the launch's kernels, without a GPU. A baseline has none until it is launched."""

    def bind(self, request: Request, arguments: Sequence[Any], multiprocessors: int) -> Bound:
        """Prepare the launch. `arguments` are torch tensors and Python numbers."""


class KernelCompiler(Protocol):
    """The module that a manifest names as `user_kernels`. Without `modules`, it needs only `specialise`."""

    def specialise(
        self, kernel: Any, args: Sequence[Any], constants: Mapping[str, Any], arch: str, folder: Path
    ) -> list[Build]:
        """Build a user's kernel as a launch with these arguments would, with its own options."""

    def fault_of(self, error: BaseException) -> tuple[str, str, int] | None:
        """The message, file and line of a compile error, or None for another error."""

    def reduce(self, value: Any) -> tuple[Any, ...] | None:
        """How pickle rebuilds a kernel object in a worker, or None to leave the value to cloudpickle."""


def probe_compiler(name: str) -> ProbeCompiler:
    if name not in backends():
        raise ToolError(f"the {name} frontend is not installed for {sys.executable}; install it there")
    if not backends()[name].probes:
        raise Unsupported(f"a probe cannot be written in {name}; pass its kernels to inspect or compare")
    return cast(ProbeCompiler, _imported(name, backends()[name].probes))


def kernel_compiler(name: str) -> KernelCompiler:
    return cast(KernelCompiler, _imported(name, backends()[name].user_kernels))


def import_compiler(name: str) -> None:
    """A stand-in patches a compiler as it is imported, and cannot while the frontend is half imported."""
    if gpu_in_use() and (compiler := backends()[name].launches_through):
        importlib.import_module(compiler)


def _imported(name: str, module: str) -> ModuleType:
    try:
        import_compiler(name)
        return importlib.import_module(module)
    except Exception as error:
        # A broken installation can raise anything while it is imported.
        cause = f"{type(error).__name__}: {error}"
        raise ToolError(f"the {name} backend cannot be imported ({cause}); see `xbackend doctor`") from error
