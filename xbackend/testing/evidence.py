"""The kernels that an assertion is about, and the lines that show why it failed."""

from collections.abc import Callable, Sequence
from typing import Any

from xbackend.analysis.code import Code, study
from xbackend.api.inspect import WithKernels
from xbackend.errors import UsageError
from xbackend.isa.instruction import Language, Operation
from xbackend.isa.sass.parse import parse_sass
from xbackend.model.code.verdict import Citation, cite
from xbackend.model.inspection import InspectedKernel
from xbackend.report.kernel_view import site_lines
from xbackend.report.text import printable


def kernels_of(subject: Any) -> list[InspectedKernel]:
    """Never empty, so that no assertion passes for want of code."""
    __tracebackhide__ = True
    if isinstance(subject, WithKernels):
        kernels = list(subject.builds)
    else:
        kernels = list(subject) if isinstance(subject, list | tuple) else [subject]
    if not all(isinstance(each, InspectedKernel) for each in kernels):
        raise UsageError(
            f"pass a result of inspect or fusion, or its kernels; not a {type(subject).__name__}"
        )
    # A candidate that cannot be built never runs, unlike a launched kernel whose code is unknown.
    kernels = [each for each in kernels if each.launches or not (each.why_no_code and each.config)]
    if not kernels:
        raise AssertionError("there is no kernel to check")
    for kernel in kernels:
        if doubt := kernel.why_no_code or next(
            iter((*kernel.shape.warnings, *kernel.shape.unknown_opcodes)), ""
        ):
            raise AssertionError(printable(f"{kernel.label} cannot be checked: {doubt}"))
    return kernels


def code_of(kernel: InspectedKernel) -> Code:
    return study(next(each for each in parse_sass(kernel.sass.splitlines()) if each.name == kernel.name))


def sites_where(
    kernel: InspectedKernel, wanted: Callable[[Operation], bool]
) -> tuple[tuple[Citation, ...], int]:
    found = [
        each for each in code_of(kernel).function.instructions if not each.op.never_runs and wanted(each.op)
    ]
    return cite(found), len(found)


def complaint(
    kernel: InspectedKernel, message: str, sites: Sequence[Citation] = (), total: int = 0, remedy: str = ""
) -> str:
    lines = [
        f"{kernel.label} ({kernel.arch}): {message}",
        *site_lines(sites, Language.SASS, total, kernel.quoted_lines),
    ]
    return "\n".join(lines + [f"  remedy: {remedy}"] * bool(remedy))


def fail_on(complaints: Sequence[str]) -> None:
    __tracebackhide__ = True
    if complaints:
        raise AssertionError(printable("\n".join(complaints)))
