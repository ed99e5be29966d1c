"""The output of `analyze`."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from xbackend.model.code.kernel import Analysis, KernelReading
from xbackend.model.code.names import short_name
from xbackend.model.code.shape import format_address
from xbackend.report.kernel_view import (
    doubts,
    grid,
    hazard_rows,
    note_rows,
    occupancy_rows,
    resource_rows,
    shape_rows,
    verdict_rows,
)
from xbackend.report.profile_view import profile_rows
from xbackend.report.text import count, graded, plain

# More kernels than this get one row each.
_MOST_IN_DETAIL = 8
_MOST_ROWS, _MOST_PROFILES = 200, 24
_NAME_WIDTH = 400


def render_analysis(analysis: Analysis) -> Iterator[RenderableType]:
    if analysis.kernels:
        yield from _kernels(analysis)
    else:
        yield Text(f"{analysis.kind}: {count(len(analysis.profiles), 'launch', 'launches')}", "dim")
    for profile in analysis.profiles[:_MOST_PROFILES]:
        if rows := list(profile_rows(profile)):
            yield from (Text(), plain(short_name(profile.kernel), "bold"), grid(rows))
    if len(analysis.profiles) > _MOST_PROFILES:
        yield Text(f"These are the first {_MOST_PROFILES}; --kernel NAME selects, and --json has all.", "dim")


def _kernels(analysis: Analysis) -> Iterator[RenderableType]:
    kernels = analysis.kernels
    instructions = sum(kernel.shape.instructions for kernel in kernels)
    code = count(instructions, "instruction") if instructions else "no code"
    yield Text(f"{analysis.kind}: {count(len(kernels), 'function')}, {code}", "dim")
    if len(kernels) > _MOST_IN_DETAIL and not any(kernel.listing for kernel in kernels):
        yield from _overview(kernels)
        return
    for kernel in kernels:
        yield Text()
        name = kernel.demangled[:_NAME_WIDTH] + ("..." if len(kernel.demangled) > _NAME_WIDTH else "")
        yield Text.assemble(
            plain(name, "bold"), plain(f"  {kernel.arch or 'architecture not stated'}", "dim")
        )
        language = kernel.shape.language
        rows = [
            *resource_rows(kernel.resources, kernel.shape),
            *note_rows(kernel.ptxas_notes),
            *occupancy_rows(kernel.occupancy),
            *shape_rows(kernel.shape, kernel.ptx_shape),
        ]
        yield grid(
            [*rows, *hazard_rows(kernel.hazards, kernel.shape), *verdict_rows(kernel.verdict, language)]
        )
        if kernel.listing:
            yield _listing(kernel)


def _overview(kernels: Sequence[KernelReading]) -> Iterator[RenderableType]:
    def urgency(kernel: KernelReading) -> tuple[int, int]:
        return (
            kernel.verdict.grade.rank if kernel.verdict else 0,
            len(kernel.hazards) + len(kernel.shape.warnings),
        )

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("function", no_wrap=True, max_width=40)
    for heading in ("arch", "instr", "regs", "shared", "spill", "loops"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("findings", overflow="fold")
    for kernel in (
        kernels if len(kernels) <= _MOST_ROWS else sorted(kernels, key=urgency, reverse=True)[:_MOST_ROWS]
    ):
        shape = kernel.shape
        findings = [graded(kernel.verdict.grade)] if kernel.verdict else []
        findings += [plain(hazard.rule, "yellow") for hazard in kernel.hazards]
        findings += [plain(doubt, "magenta") for doubt in doubts(shape)]
        used = kernel.resources
        numbers = (
            kernel.arch,
            shape.instructions,
            used.registers,
            used.shared_bytes,
            used.spill_store_bytes,
            len(shape.loops),
        )
        name = kernel.demangled.removeprefix("void ").replace("\n", " ")[:200]
        table.add_row(plain(name), *(plain(number or "") for number in numbers), Text(", ").join(findings))
    yield table
    if rules := Counter(hazard.rule for kernel in kernels for hazard in kernel.hazards):
        yield Text("Hazards: " + ", ".join(f"{rule} in {number}" for rule, number in rules.most_common()))
    cut = (
        f"These are the {_MOST_ROWS} with the most findings; --json has all. "
        if len(kernels) > _MOST_ROWS
        else ""
    )
    yield Text(f"{cut}--kernel NAME and --arch show fewer, in detail.", "dim")


def _listing(kernel: KernelReading) -> Text:
    has_codes = any(line.control for line in kernel.listing)
    lines = ["", *["  control codes are wait mask:read barrier:write barrier:yield:stall"] * has_codes]
    source = None
    for line in kernel.listing:
        code = f"{line.control!s:<12}" if line.control else " " * 12 * has_codes
        note = f"    // {line.source}" if line.source and line.source != source else ""
        address = format_address(kernel.shape.language, line.address)
        lines.append(f"  {address}  {code}{'| ' * line.loop_depth}{line.text}{note}")
        source = line.source
    return plain("\n".join(lines))
