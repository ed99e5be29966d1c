"""The output of `inspect`: a user's kernel, its autotuning candidates, or all that a script launched."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from xbackend.isa.instruction import Language
from xbackend.model.code.names import is_mendable, short_name
from xbackend.model.inspection import InspectedKernel, LaunchGroup
from xbackend.model.runs.key import format_settings
from xbackend.report.kernel_view import (
    Row,
    doubts,
    grid,
    hazard_notes,
    hazard_rows,
    launch_summary,
    occupancy_rows,
    resource_rows,
    shape_rows,
    shape_summary,
    verdict_rows,
)
from xbackend.report.text import count, dimensions, graded, hanging, microseconds, plain, size, table_of

_MOST_IN_DETAIL, _MOST_GROUPS = 2, 6


def render_kernels(kernels: Sequence[InspectedKernel], in_detail: bool = False) -> Iterator[RenderableType]:
    if in_detail or (len(kernels) <= _MOST_IN_DETAIL and not any(kernel.launches for kernel in kernels)):
        for position, kernel in enumerate(kernels):
            yield from [Text()] * bool(position)
            yield from render_kernel(kernel)
        return
    yield _launch_table(kernels) if kernels[0].launches else candidate_table(kernels)
    for kernel in kernels:
        if kernel.why_no_code:
            yield hanging(Text("no SASS", "yellow"), plain(f"{kernel.label}: {kernel.why_no_code}"))
    yield from notes_on_hazards(kernels)
    if kernels[0].launches:
        yield _totals(kernels)


def notes_on_hazards(kernels: Sequence[InspectedKernel]) -> Iterator[RenderableType]:
    own = (kernel for kernel in kernels if is_mendable(kernel.origin))
    return hazard_notes(
        (short_name(each.demangled), h, each.quoted_lines) for each in own for h in each.hazards
    )


def render_kernel(kernel: InspectedKernel) -> Iterator[RenderableType]:
    chosen = ", the autotuner's choice" * kernel.chosen
    yield Text.assemble(
        plain(kernel.label, "bold"), plain(f"  {kernel.origin}, {kernel.arch}{chosen}", "dim")
    )
    yield grid(_rows(kernel))


def _rows(kernel: InspectedKernel) -> Iterator[Row]:
    for group in kernel.launches[:_MOST_GROUPS]:
        yield "launches", plain(group_text(group))
    if len(kernel.launches) > _MOST_GROUPS:
        yield "", plain(f"and {count(len(kernel.launches) - _MOST_GROUPS, 'other configuration')}")
    if kernel.why_no_code:
        yield "no SASS", plain(kernel.why_no_code, "yellow")
    yield from resource_rows(kernel.resources, kernel.shape)
    yield from occupancy_rows(kernel.occupancy or next((group.occupancy for group in kernel.launches), None))
    yield from shape_rows(kernel.shape, kernel.ptx_shape)
    yield from hazard_rows(kernel.hazards, kernel.shape, kernel.quoted_lines)
    yield from verdict_rows(kernel.verdict, Language.SASS, kernel.quoted_lines)


def group_text(group: LaunchGroup) -> str:
    time = "no time" if group.median_us is None else f"median {microseconds(group.median_us)} us"
    shared = f", {size(group.shared_bytes)} shared" * bool(group.shared_bytes)
    return (
        f"{group.count:,} with grid {dimensions(group.grid)}, block {dimensions(group.block)}{shared}: {time}"
    )


def _findings(kernel: InspectedKernel) -> Text:
    findings = [graded(kernel.verdict.grade)] if kernel.verdict else []
    findings += [
        plain(hazard.rule, "yellow" if is_mendable(kernel.origin) else "dim") for hazard in kernel.hazards
    ]
    findings += [
        plain(doubt, "magenta" if is_mendable(kernel.origin) else "dim") for doubt in doubts(kernel.shape)
    ]
    findings += [Text("no SASS", "yellow")] * bool(kernel.why_no_code) + [
        Text("chosen", "green")
    ] * kernel.chosen
    return Text(", ").join(findings)


def candidate_table(kernels: Sequence[InspectedKernel], title: str = "") -> Table:
    names = {short_name(kernel.demangled) for kernel in kernels}
    heading = f"{names.pop()}, {kernels[0].arch}" if len(names) == 1 else ""
    numbers = ("regs", "shared", "occupancy")
    table = table_of(
        title or heading or f"kernel, {kernels[0].arch}", *numbers, "shape", "findings", numbers=numbers
    )
    for kernel in kernels:
        used = kernel.resources
        label = format_settings(kernel.config).replace(",", " ") if heading else kernel.label
        cells = (
            label,
            used.registers or "",
            size(used.shared_bytes) if used.shared_bytes else "",
            f"{kernel.occupancy.share:.0%}" if kernel.occupancy else "",
            shape_summary(kernel.shape),
        )
        table.add_row(*map(plain, cells), _findings(kernel))
    return table


def _launch_table(kernels: Sequence[InspectedKernel]) -> Table:
    table = table_of("total us", "calls", "from", "kernel", numbers=("total us", "calls"))
    for kernel in kernels:
        usual = kernel.launches[0]
        facts = launch_summary(
            usual.grid, usual.block, len(kernel.launches) - 1, kernel.resources, kernel.shape, usual.occupancy
        )
        total = "no time" if kernel.total_us is None else microseconds(kernel.total_us)
        about = Text.assemble(plain(kernel.label), "  ", _findings(kernel), "\n", plain(facts, "dim"))
        table.add_row(*map(plain, (total, f"{kernel.launch_count:,}", kernel.origin)), about)
    return table


def _totals(kernels: Sequence[InspectedKernel]) -> Text:
    origins = ", ".join(
        f"{number} {origin}" for origin, number in Counter(k.origin for k in kernels).most_common()
    )
    launches = count(sum(kernel.launch_count for kernel in kernels), "launch", "launches")
    total = microseconds(sum(kernel.total_us or 0.0 for kernel in kernels))
    return Text.assemble(
        plain(f"{count(len(kernels), 'kernel')} ({origins}), {launches}, {total} us on the GPU.\n"),
        (
            "Times are as the script ran, with its own cache contents. "
            "+N counts other launch configurations; ld and st are the widest global accesses, in bits. "
            "--kernel NAME shows detail, and --out DIR keeps the code.",
            "dim",
        ),
    )
