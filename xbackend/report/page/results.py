"""The pages of `analyze`, `inspect` and `fusion`: a list of kernels, and a view for each."""

from collections.abc import Iterable, Iterator, Sequence

from xbackend.analysis.collector import seldom_collecting
from xbackend.model.code.cost import PredictedTime
from xbackend.model.code.kernel import Kernel
from xbackend.model.code.names import distinct_names
from xbackend.model.runs.fusion import ExternCall, FusedKernel, FusionFindings, RankedSplit
from xbackend.model.runs.results import AnalysisFindings, InspectionFindings
from xbackend.model.words import count
from xbackend.report.fusion import splits, steps, summary
from xbackend.report.kernel.answer import kernel_time
from xbackend.report.kernel.counters import profile_rows
from xbackend.report.kernel.shape import shape_summary
from xbackend.report.kernel.view import KernelView
from xbackend.report.page import blocks
from xbackend.report.page.blocks import Data, Inline
from xbackend.report.page.code.sources import Source
from xbackend.report.page.code.stages import Shown, Stages
from xbackend.report.page.document import HOME, Document
from xbackend.report.page.kernel import kernel_blocks, kernel_figures, viewer
from xbackend.report.page.simulation import tuning_section
from xbackend.report.terminal.inspection import (
    first_change,
    kernel_labels,
    ranked_times,
    remarks_of,
    time_remarks,
    totals,
)
from xbackend.report.terminal.tuning import spaced, time_cells
from xbackend.report.text import microseconds, size

# A library has millions of instructions, and its page should still open.
_MOST_INSTRUCTIONS = 500_000
_LEFT_OUT = "Its code was left out to keep this page small; select it with --kernel."
_STEPS, _SPLITS = "steps", "splits"
_MOST_STEPS_AT_HOME = 6
_HEADINGS = (
    "kernel",
    "from",
    "arch",
    "grade",
    "predicted µs",
    "rank",
    "total µs",
    "calls",
    "regs",
    "shared",
    "shape",
    "hazards",
)


class KernelPages:
    """Gives each kernel a view, and a row that links to it."""

    def __init__(self, title: str) -> None:
        self.document = Document(title)
        self.stages = Stages(self.document)
        self._room = _MOST_INSTRUCTIONS
        self._added = 0

    def view(self, kernel: Kernel, sources: Sequence[Source] = ()) -> list[Data | None]:
        self._room -= kernel.shape.instructions
        shown = self.stages.of_kernel(kernel, sources) if self._room >= 0 else Shown()
        if shown.has_instructions or kernel.why_no_code:
            why_not = f"No SASS: {kernel.why_no_code}." if kernel.why_no_code else ""
        else:
            why_not = _LEFT_OUT if kernel.shape.instructions else "The file holds no code for it."
        return [
            blocks.paragraph(kernel_time(kernel), "lead") if kernel.predicted else None,
            blocks.facts(KernelView(kernel).time_by_line()),
            blocks.figures(kernel_figures(kernel)),
            *kernel_blocks(kernel, viewer(shown.payload), why_not),
        ]

    def listed(self, kernels: Sequence[Kernel], views: Sequence[list[Data | None]]) -> Data | None:
        longest = max((each.total_us or 0 for each in kernels), default=0)
        rows, ranked = [], ranked_times(kernels)
        for kernel, label, view in zip(kernels, kernel_labels(kernels), views, strict=True):
            self._added += 1
            route, top = f"kernel/{self._added}", blocks.link(self.document.title, HOME)
            about = " · ".join(filter(None, (kernel.arch, spaced(kernel.config))))
            self.document.add_view(route, _title(kernel, label), view, about, [top])
            rows.append(_row(kernel, label, route, longest, ranked))
        return blocks.table(_HEADINGS, rows, ("predicted µs", "rank", "calls", "regs", "shared"))

    def html(
        self,
        kernels: Sequence[Kernel],
        views: Sequence[list[Data | None]],
        about: str,
        *more: Data | None,
        lead: str = "",
    ) -> str:
        """The whole page. A lone kernel gets no list."""
        if len(kernels) == 1:
            about = " · ".join(filter(None, (self.document.title, about, kernels[0].arch)))
            self.document.add_view(HOME, _title(kernels[0], kernels[0].label), [*views[0], *more], about)
        else:
            home = [blocks.paragraph(lead, "lead") if lead else None, self.listed(kernels, views), *more]
            self.document.add_view(HOME, self.document.title, home, about)
        return self.document.html()


@seldom_collecting()
def render_analysis(analysis: AnalysisFindings) -> str:
    page = KernelPages(analysis.title)
    views = [page.view(kernel) for kernel in analysis.kernels]
    names = distinct_names(each.kernel for each in analysis.profiles)
    counters = (
        blocks.section(names[each.kernel], blocks.facts(profile_rows(each))) for each in analysis.profiles
    )
    return page.html(analysis.kernels, views, analysis.kind, blocks.beside(*counters))


@seldom_collecting()
def render_inspection(found: InspectionFindings) -> str:
    page, remarks = KernelPages(found.title), remarks_of(found)
    views = [page.view(kernel, found.sources) for kernel in found.kernels]
    more = (
        blocks.sentences(time_remarks(found.kernels) if len(views) > 1 else (), "dim"),
        *map(tuning_section, found.tunings),
        blocks.sentences(remarks, "warn"),
    )
    sums = totals(found.kernels) if any(each.total_us for each in found.kernels) else ()
    lead = " ".join((*sums, first_change(found.kernels)))
    return page.html(found.kernels, views, count(len(views), "kernel"), *more, lead=lead)


def render_fusion(fusion: FusionFindings) -> str:
    page, compiled = KernelPages(fusion.function), fusion.compiled
    is_good = fusion.fused and not fusion.failed_check
    tone = "good" if is_good else "warn" if fusion.failed_check or fusion.could_be_one_kernel else ""
    listed = [_step(page, step, fusion) for step in compiled.steps]
    if fusion.ranked_splits is not None and len(listed) > _MOST_STEPS_AT_HOME:
        page.document.add_view(_STEPS, "All steps", listed, "", [blocks.link(fusion.function, HOME)])
        everything = blocks.link(f"All {len(listed):,} steps, with their code", _STEPS)
        listed = [blocks.paragraph([everything, f". {steps.hazard_sentence(compiled)}"])]
    home = [
        blocks.paragraph(summary.answer(fusion, "µs"), f"lead {tone}".strip()),
        blocks.from_terminal_table(summary.sides_table(fusion)),
        blocks.sentences(summary.time_sentences(fusion, "µs")),
        blocks.sentences(steps.warnings_of(fusion), "warn"),
        _splits(page, fusion),
        *listed,
        blocks.sentences(steps.closing_remarks(fusion), "dim"),
    ]
    page.document.add_view(HOME, fusion.function, home, f"{fusion.arch} · {fusion.gpu or 'no GPU'}")
    return page.document.html()


def _splits(page: KernelPages, fusion: FusionFindings) -> Data | None:
    """The costliest splits. All of them have a view of their own."""

    def described(ranked: Iterable[tuple[int, RankedSplit]]) -> Iterator[Data | None]:
        for rank, each in ranked:
            title = splits.split_title(rank, each, "µs")
            yield blocks.section(title, blocks.facts(splits.split_rows(each)), note=splits.split_facts(each))

    if not (ranked := fusion.ranked_splits):
        return None
    shown = [blocks.paragraph(splits.tally(ranked, "µs")), *described(splits.shown_splits(fusion))]
    if rest := splits.the_rest(fusion, "µs"):
        top = blocks.link(fusion.function, HOME)
        page.document.add_view(_SPLITS, "All splits", list(described(enumerate(ranked, 1))), "", [top])
        shown.append(blocks.paragraph(blocks.link(rest, _SPLITS)))
    return blocks.section(splits.TITLE, *shown)


def _step(page: KernelPages, step: FusedKernel | ExternCall, fusion: FusionFindings) -> Data | None:
    builds: Sequence[Kernel] = (step.candidates or (step,)) if isinstance(step, FusedKernel) else ()
    about = steps.step_facts(step, f"{size(step.bytes_moved)} moved", "µs")
    rows = (row for row in steps.step_rows(step, fusion.compiled, True) if row[0] != "code")
    candidates = page.listed(builds, [page.view(each) for each in builds])
    body = blocks.facts(rows) or (None if candidates else blocks.paragraph(""))
    return blocks.section(f"{step.number}. {step.name}", body, candidates, note=about)


def _title(kernel: Kernel, label: str) -> Inline:
    return [f"{label} ", blocks.badge(kernel.verdict.grade if kernel.verdict else None)]


def _row(
    kernel: Kernel, label: str, route: str, longest_us: float, ranked: Sequence[PredictedTime]
) -> list[Inline]:
    used, total = kernel.resources, kernel.total_us
    warnings = ", ".join(each.plain for each in KernelView(kernel).warnings())
    return [
        [
            blocks.link(label, route),
            blocks.toned(" chosen" if kernel.chosen else "", "good"),
            # A phone shows only the first columns.
            blocks.toned(warnings, "warn below on-phones") if warnings else "",
        ],
        kernel.origin,
        kernel.arch or "",
        blocks.badge(kernel.verdict.grade if kernel.verdict else None),
        *time_cells(kernel.predicted, ranked)[:2],
        blocks.meter(total / longest_us, microseconds(total)) if total else "",
        f"{kernel.launch_count:,}" if kernel.launches else "",
        str(used.registers or ""),
        size(used.shared_bytes) if used.shared_bytes else "",
        shape_summary(kernel.shape),
        blocks.toned(warnings, "warn") if warnings else "",
    ]
