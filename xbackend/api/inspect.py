"""A user's own kernel, or every kernel of their script."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from rich.console import RenderableType

from xbackend.api.analyze import intent_of
from xbackend.api.machine import gpu_if_any, require_linux, required_gpu, target_arch
from xbackend.errors import UsageError, unknown_choice
from xbackend.model.arch import TARGETS, arch_named, arch_number, target_named
from xbackend.model.code.names import short_name
from xbackend.model.inspection import InspectedKernel
from xbackend.model.runs.key import file_name_part
from xbackend.report.terminal.display import Displayed
from xbackend.report.terminal.inspection import render_kernels
from xbackend.report.text import plain
from xbackend.toolchain.outputs import CODE, write_into

_SUFFIXES = {"generated": "py"}
_MOST_FOLDED = 24


class WithKernels(Displayed):
    """A result that holds kernels with their code."""

    @property
    def builds(self) -> Sequence[InspectedKernel]:
        """Every kernel, and every candidate of each."""
        raise NotImplementedError

    def named(self, name: str) -> list[InspectedKernel]:
        """Those with this name, or else those whose name or configuration holds it."""
        exact = [each for each in self.builds if name in (each.name, each.label, short_name(each.demangled))]
        found = exact or [
            each for each in self.builds if any(name in text for text in (each.demangled, each.label))
        ]
        if not found:
            raise unknown_choice(
                "kernel", name, dict.fromkeys(short_name(each.demangled) for each in self.builds)
            )
        return found

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write each kernel's stages as files that `analyze` and `diff` read."""
        files = {}
        for number, kernel in enumerate(self.builds, 1):
            stem = f"{number:03}-{file_name_part(kernel.label).strip('_')}"
            for stage, text in kernel.stages.items():
                files[f"{stem}.{_SUFFIXES.get(stage, stage)}"] = (text, CODE[stage])
        return write_into(folder, files)

    def listings(self) -> Iterable[tuple[str, str]]:
        builds = self.builds[:_MOST_FOLDED]
        return ((f"{each.label}: {stage}", text) for each in builds for stage, text in each.stages.items())

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, repr=False)
class Inspection(WithKernels):
    """One kernel for each autotuning candidate, each kernel of a .cu file, or each that a script launched."""

    kernels: tuple[InspectedKernel, ...]
    # Of a script.
    exit_status: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def builds(self) -> Sequence[InspectedKernel]:
        return self.kernels

    @property
    def kernel(self) -> InspectedKernel:
        """The only one, or the one that an autotuner has chosen."""
        found = [each for each in self.kernels if each.chosen] or self.kernels
        if len(found) != 1:
            raise UsageError(f"there are {len(found)} kernels; pick one from .kernels or .named(NAME)")
        return found[0]

    @property
    def holds(self) -> bool:
        """Whether the script ended well, and every kernel that was graded is stable or locally stable."""
        return not self.exit_status and all(each.verdict.grade.holds for each in self.kernels if each.verdict)

    def renderables(self) -> Iterator[RenderableType]:
        yield from render_kernels(self.kernels) if self.kernels else [plain("The script launched no kernel.")]
        yield from (plain(f"Note: {note}.", "yellow") for note in self.notes)
        if self.exit_status:
            yield plain(
                f"The script ended with status {self.exit_status}; any error above is its own.", "red"
            )


def inspect(
    kernel: Any, /, *example_args: Any, arch: str | None = None, expect: str | None = None, **constants: Any
) -> Inspection:
    """Compile a kernel as a launch with these arguments would, and read its code. Nothing is launched.

    `kernel` is a Triton kernel, with any autotuners and heuristics; a Numba kernel; or CUDA C++ as a file or
    text. There `name` picks a kernel, `flags` go to nvcc, and other constants are template values or macros.
    Tensors may be on any device, meta included. `expect` grades the code, as in `FFMA:8x16`.

    A Python script is run instead, with `example_args` as its arguments, and all that it launches is listed.
    """
    require_linux()
    if is_script(kernel):
        if arch or expect or constants:
            raise UsageError("a script takes only its own arguments: it runs on this machine's GPU, as it is")
        return inspect_script(kernel, [str(each) for each in example_args])
    from xbackend.pipeline.user_kernels import specialised

    target = _target(arch, _frontend_of(kernel))
    return Inspection(
        tuple(specialised(_frontend_of(kernel), kernel, example_args, constants, target, intent_of(expect)))
    )


def _target(arch: str | None, frontend: str) -> str:
    """Only nvcc can build for a family, as sm_100f."""
    family = arch_named(arch)
    if frontend == "cuda" and family.endswith("f") and arch_number(family) >= 100 and family[:-1] in TARGETS:
        return family
    return target_arch(arch, None if arch and target_named(arch) in TARGETS else gpu_if_any())


def is_script(kernel: Any) -> bool:
    return (
        isinstance(kernel, str | os.PathLike)
        and "\n" not in (text := str(os.fspath(kernel)))
        and text.endswith(".py")
    )


def inspect_script(
    script: str | os.PathLike[str], args: Sequence[str], output: IO[str] | None = None
) -> Inspection:
    from xbackend.profiling.script import run_script

    if not Path(script).is_file():
        raise UsageError(f"there is no script {os.fspath(script)}")
    done = run_script(Path(script), args, required_gpu("running a script").arch, output)
    return Inspection(done.kernels, done.exit_status, done.notes)


def _frontend_of(kernel: Any) -> str:
    if isinstance(kernel, str | os.PathLike):
        return "cuda"
    packages = {str(kind.__module__).partition(".")[0] for kind in type(kernel).__mro__}
    for frontend in {"triton", "numba"} & packages:
        return frontend
    raise UsageError(
        f"cannot inspect a {type(kernel).__name__}: pass a @triton.jit or @cuda.jit kernel without [grid], "
        "CUDA source, or a script; for a torch function, use xbackend.fusion or xbackend.compare"
    )
