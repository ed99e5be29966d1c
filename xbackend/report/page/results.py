"""The pages of `analyze`, `inspect` and `fusion`: a list of kernels, and a view for each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xbackend.analysis.code import Code
from xbackend.model.code.kernel import Analysis, KernelReading
from xbackend.model.code.names import short_name
from xbackend.model.inspection import InspectedKernel
from xbackend.model.runs.fusion import BACKWARD, ExternCall, FusedKernel, FusionFindings
from xbackend.report.kernel_view import Row, doubts, shape_summary
from xbackend.report.page import blocks
from xbackend.report.page.blocks import Data, Inline
from xbackend.report.page.code.sources import Source
from xbackend.report.page.code.stages import Stages
from xbackend.report.page.document import HOME, Document
from xbackend.report.page.kernel import kernel_blocks, kernel_figures, viewer
from xbackend.report.profile_view import profile_rows
from xbackend.report.runs.conditions import timing_caveats
from xbackend.report.terminal import fusion as fusion_view
from xbackend.report.terminal.inspection import group_text
from xbackend.report.text import count, microseconds, plain, size

# A library has millions, and its page should still open.
_MOST_INSTRUCTIONS = 500_000
_LEFT_OUT = "This page is too full for its code; select it with --kernel."
_HEADINGS = ("kernel", "from", "arch", "grade", "total µs", "calls", "regs", "shared", "shape", "hazards")


class _Kernels:
    """Gives each kernel a view, and a row that links to it."""

    def __init__(self, title: str) -> None:
        self.document = Document(title)
        self.stages = Stages(self.document)
        self._room = _MOST_INSTRUCTIONS
        self._added = 0

    def fits(self, kernel: KernelReading) -> bool:
        self._room -= kernel.shape.instructions
        return self._room >= 0

    def inspected(self, kernel: InspectedKernel, sources: Sequence[Source] = ()) -> list[Data | None]:
        launched = (group.occupancy for group in kernel.launches)
        kernel = replace(kernel, occupancy=kernel.occupancy or next(launched, None))
        fits = self.fits(kernel)
        payload = (
            self.stages.of_texts(kernel, kernel.stages, sources, kernel.quoted_lines).payload
            if fits
            else None
        )
        why_not = f"No SASS: {kernel.why_no_code}." if kernel.why_no_code else "" if fits else _LEFT_OUT
        return _kernel_view(kernel, payload, why_not, list(_build_rows(kernel)))

    def listed(self, kernels: Sequence[KernelReading], views: Sequence[list[Data | None]]) -> Data | None:
        longest = max(
            (each.total_us or 0 for each in kernels if isinstance(each, InspectedKernel)), default=0
        )
        rows = []
        for kernel, view in zip(kernels, views, strict=True):
            self._added += 1
            route, top = f"kernel/{self._added}", blocks.link(self.document.title, HOME)
            self.document.add_view(route, _title(kernel), view, kernel.arch or "", [top])
            rows.append(_row(kernel, route, longest))
        return blocks.table(_HEADINGS, rows, ("calls", "regs", "shared"))

    def html(
        self,
        kernels: Sequence[KernelReading],
        views: Sequence[list[Data | None]],
        about: str,
        *more: Data | None,
    ) -> str:
        """A lone kernel needs no list."""
        if len(kernels) == 1:
            about = " · ".join(filter(None, (self.document.title, about, kernels[0].arch)))
            self.document.add_view(HOME, _title(kernels[0]), [*views[0], *more], about)
        else:
            self.document.add_view(HOME, self.document.title, [self.listed(kernels, views), *more], about)
        return self.document.html()


def render_analysis(name: str, analysis: Analysis, codes: Sequence[Sequence[Code]]) -> str:
    """`codes` holds each kernel's stages."""
    page, views = _Kernels(name), []
    for kernel, own in zip(analysis.kernels, codes, strict=True):
        fits = page.fits(kernel)
        payload = page.stages.of_code(kernel, own).payload if fits else None
        why_not = "" if payload else "The file holds no code for it." if fits else _LEFT_OUT
        views.append(_kernel_view(kernel, payload, why_not, [("name", plain(kernel.demangled))]))
    counters = (
        blocks.section(short_name(each.kernel), blocks.facts(profile_rows(each)))
        for each in analysis.profiles
    )
    return page.html(analysis.kernels, views, analysis.kind, blocks.beside(*counters))


def render_inspection(
    name: str,
    kernels: Sequence[InspectedKernel],
    notes: Sequence[str] = (),
    exit_status: int | None = None,
    sources: Sequence[Source] = (),
) -> str:
    page = _Kernels(name)
    remarks = [f"Note: {note}." for note in notes]
    remarks += [f"The script ended with status {exit_status}."] * bool(exit_status)
    views = [page.inspected(kernel, sources) for kernel in kernels]
    return page.html(kernels, views, count(len(kernels), "kernel"), blocks.sentences(remarks, "warn"))


def render_fusion(fusion: FusionFindings) -> str:
    page, compiled = _Kernels(fusion.function), fusion.compiled
    warnings = [f"Graph break at {line}" for line in fusion_view.break_lines(compiled)]
    if compiled.uncompiled:
        warnings.append(f"Not compiled: {fusion_view.operation_list(compiled.uncompiled)}")
    warnings += timing_caveats([each for each in (fusion.eager.timing, compiled.timing) if each])
    home = [
        blocks.paragraph(
            fusion_view.answer(fusion),
            f"lead {'good' if fusion.fused and not fusion.failed_check else 'warn'}",
        ),
        blocks.from_terminal_table(fusion_view.sides_table(fusion)),
        blocks.sentences(warnings, "warn"),
        *(_step(page, step, fusion) for step in compiled.steps),
        blocks.sentences(fusion_view.closing_remarks(fusion), "dim"),
    ]
    page.document.add_view(HOME, fusion.function, home, f"{fusion.arch} · {fusion.gpu or 'no GPU'}")
    return page.document.html()


def _step(page: _Kernels, step: FusedKernel | ExternCall, fusion: FusionFindings) -> Data | None:
    is_kernel = isinstance(step, FusedKernel)
    about = ["extern call"] * (not is_kernel) + [BACKWARD] * (step.phase == BACKWARD)
    about.append(f"{size(step.bytes_moved)} moved")
    builds: Sequence[InspectedKernel] = ()
    if isinstance(step, FusedKernel):
        about += [] if step.time_us is None else [f"{microseconds(step.time_us)} µs"]
        builds = step.candidates or (step,)
    rows = (row for row in fusion_view.step_rows(step, fusion.compiled, True) if row[0] != "code")
    candidates = page.listed(builds, [page.inspected(each) for each in builds])
    body = blocks.facts(rows) or (None if candidates else blocks.paragraph(""))
    return blocks.section(f"{step.number}. {step.name}", body, candidates, note=", ".join(about))


def _kernel_view(
    kernel: KernelReading, payload: str | None, why_not: str, rows: list[Row]
) -> list[Data | None]:
    return [blocks.figures(kernel_figures(kernel)), *kernel_blocks(kernel, viewer(payload), why_not, rows)]


def _label(kernel: KernelReading) -> str:
    return kernel.label if isinstance(kernel, InspectedKernel) else short_name(kernel.demangled)


def _title(kernel: KernelReading) -> Inline:
    return [f"{_label(kernel)} ", blocks.badge(kernel.verdict.grade if kernel.verdict else None)]


def _build_rows(kernel: InspectedKernel) -> Iterator[Row]:
    yield from (("launches", plain(group_text(group))) for group in kernel.launches)
    yield "from", plain(kernel.origin + ", the autotuner's choice" * kernel.chosen)
    yield "tools", plain(", ".join(f"{name} {version}" for name, version in kernel.tools.items()))
    yield "name", plain(kernel.demangled)


def _row(kernel: KernelReading, route: str, longest_us: float) -> list[Inline]:
    own, used = kernel if isinstance(kernel, InspectedKernel) else None, kernel.resources
    total = own.total_us if own else None
    findings = [*(each.rule for each in kernel.hazards), *doubts(kernel.shape)]
    findings += ["no SASS"] if own and own.why_no_code else []
    return [
        [blocks.link(_label(kernel), route), blocks.toned(" chosen" * bool(own and own.chosen), "good")],
        own.origin if own else "",
        kernel.arch or "",
        blocks.badge(kernel.verdict.grade if kernel.verdict else None),
        blocks.meter(total / longest_us, microseconds(total)) if total else "",
        f"{own.launch_count:,}" if own and own.launches else "",
        str(used.registers or ""),
        size(used.shared_bytes) if used.shared_bytes else "",
        shape_summary(kernel.shape),
        blocks.toned(", ".join(findings), "warn") if findings else "",
    ]
