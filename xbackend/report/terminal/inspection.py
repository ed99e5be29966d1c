"""The output of `inspect`: a user's kernel, its autotuning candidates, or all that a script launched."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.console import RenderableType
from rich.text import Text

from xbackend.model.code.cost import PredictedTime
from xbackend.model.code.kernel import Kernel
from xbackend.model.code.names import distinct_names, numbered, short_name
from xbackend.model.code.verdict import MINOR_SHARE
from xbackend.model.runs.results import HAS_NO_TIME, InspectionFindings
from xbackend.model.words import count
from xbackend.report.kernel.answer import advice_on, negligible_text, titled, undecided_hint
from xbackend.report.kernel.findings import is_own
from xbackend.report.kernel.parts import KernelPart, program_parts
from xbackend.report.kernel.shape import launch_summary, shape_traits
from xbackend.report.kernel.view import KernelView
from xbackend.report.predicted import predicted_sentence
from xbackend.report.runs.cases import gathered, grouped
from xbackend.report.terminal.kernel import render_around, render_in_detail, render_minor, render_tally
from xbackend.report.terminal.sheet import Sheet
from xbackend.report.terminal.tuning import (
    TIME_HEADINGS,
    band_text,
    differing,
    render_tunings,
    spaced,
    time_cells,
    with_settings,
    worst_text,
)
from xbackend.report.text import hanging, listed, microseconds, percent, plain, size, title_line

_MOST_IN_DETAIL = 2
_FIGURES = ("regs", "shared", "occupancy", "instr")
_OPTIONAL = ("shape", "instr", "occupancy", "shared", "regs", "limited by")
_LEGEND = (
    "Times are as the script ran, with its own cache contents. +N counts other launch configurations; ld and "
    "st are the widest global accesses, in bits. `xbackend profile` ranks one step's time, and --out DIR "
    "keeps the code."
)


def render_inspection(found: InspectionFindings) -> Iterator[RenderableType]:
    kernels = found.kernels
    if found.exit_status:
        yield plain(f"The script ended with status {found.exit_status}; any error above is its own.", "red")
    yield from render_kernels(kernels) if kernels else [plain("The script launched no kernel.")]
    yield from render_tunings(found.tunings)
    yield from (plain(f"Note: {note}.", "yellow") for note in found.notes)
    has_grid = any(HAS_NO_TIME in note for note in found.notes) or any(
        each.predicted or each.launches or (each.launch and each.launch.grid) for each in kernels
    )
    if kernels and not has_grid:
        yield Text(
            "With the launch's grid (--grid, or grid=), it predicts the time and prices each hazard.", "dim"
        )


def remarks_of(found: InspectionFindings) -> list[str]:
    """A sentence for each note, and one if the script failed."""
    remarks = [f"Note: {note}." for note in found.notes]
    if found.exit_status:
        remarks.append(f"The script ended with status {found.exit_status}.")
    return remarks


def render_kernels(kernels: Sequence[Kernel], in_detail: bool = False) -> Iterator[RenderableType]:
    is_timed, ranked = any(kernel.total_us is not None for kernel in kernels), ranked_times(kernels)
    parts = _contenders(kernels)
    is_program = is_timed or any(each.time_us < each.whole_us for each in parts)
    if in_detail or (len(kernels) <= _MOST_IN_DETAIL and not is_program and not ranked):
        yield from render_in_detail([(each.label, each) for each in kernels])
        return
    are_candidates = _are_candidates(kernels)
    if are_candidates:
        first = kernels[0]
        name = distinct_names([first.demangled])[first.demangled]
        yield title_line(name, f"{first.origin}, {first.arch}")
    yield from render_tally(kernels, "candidate" if are_candidates else "kernel")
    yield from (plain(each, "bold") for each in (totals(kernels) if is_timed else _predictions(kernels)))
    if not (advice := advice_on(parts)) and (nothing := first_change(kernels)):
        yield Text.assemble(plain(nothing, "bold"), " `xbackend profile` looks at the calls around them.")
    sheet = _launch_sheet(kernels) if is_timed else kernel_sheet(kernels)
    yield from render_around(advice, [sheet, *(plain(each, "dim") for each in [worst_text(ranked)] if each)])
    yield from render_minor(negligible_text(parts))
    for why, labels in gathered(
        (each.why_no_code, each.label) for each in kernels if each.why_no_code
    ).items():
        yield hanging(Text("no SASS", "yellow"), plain(f"{listed(labels)}: {why}"))
    way_down = "--kernel NAME, or .named(NAME) in Python, picks one kernel."
    yield Text(" ".join(filter(None, (_LEGEND if is_timed else undecided_hint(kernels), way_down))), "dim")


def _contenders(kernels: Sequence[Kernel]) -> list[KernelPart]:
    """The kernels, without the candidates that are predicted to lose, whose hazards cost nothing."""
    ranked, names = ranked_times(kernels), distinct_names(each.demangled for each in kernels)
    is_named = not _are_candidates(kernels)
    kept = [
        each for each in kernels if not (ranked and each.predicted) or each.predicted.ties_with(ranked[0])
    ]
    return program_parts((names[each.demangled] if is_named else "" for each in kept), kept)


def first_change(kernels: Sequence[Kernel]) -> str:
    """What is worth most to the program that launched these kernels. Empty if their times are not known."""
    parts = _contenders(kernels)
    if not any(each.whole_us for each in parts):
        return ""
    if advice := advice_on(parts):
        return next(titled(advice))[0]
    if not any(map(is_own, kernels)):
        return "Nothing to change in these kernels, which are all libraries'."
    return f"No hazard found in your own kernels is worth {MINOR_SHARE:.0%} of {parts[0].whole}."


def _are_candidates(kernels: Sequence[Kernel]) -> bool:
    """Whether they are builds of one kernel to choose from, which a program's launches are not."""
    return len({each.demangled for each in kernels}) == 1 and not any(each.launches for each in kernels)


def _predictions(kernels: Sequence[Kernel]) -> Iterator[str]:
    """The best of a kernel's candidates, or the longest of several kernels."""
    timed = [(each.predicted, each) for each in kernels if each.predicted]
    if ranked := ranked_times(kernels):
        settings = differing([each.config for each in kernels])
        best = next(own for own, each in zip(settings, kernels, strict=True) if each.predicted is ranked[0])
        ties = sum(each.ties_with(ranked[0]) for each in ranked[1:])
        yield f"Predicted fastest: {spaced(best)}" + (f", tied with {count(ties, 'other')}." if ties else ".")
        yield predicted_sentence(ranked[0])
    elif timed:
        time, longest = max(timed, key=lambda each: each[0].time_us)
        yield predicted_sentence(time, f"the longest, {short_name(longest.demangled)},")


def ranked_times(kernels: Sequence[Kernel]) -> list[PredictedTime]:
    """Their predicted times in order, if they are candidates of one kernel for one launch."""
    times = [each.predicted for each in kernels if each.predicted]
    are_rivals = len({short_name(each.demangled) for each in kernels}) == 1 and not any(
        each.launches for each in kernels
    )
    return sorted(times, key=lambda each: each.time_us) if are_rivals and len(times) > 1 else []


def time_remarks(kernels: Sequence[Kernel]) -> list[str]:
    band = next((band_text(each.predicted) for each in kernels if each.predicted), "")
    return list(filter(None, (worst_text(ranked_times(kernels)), band)))


def kernel_sheet(kernels: Sequence[Kernel]) -> Sheet:
    """A row for each kernel, or for each candidate of one."""
    ranked, rows, is_repeated = ranked_times(kernels), [], any(each.launch_count > 1 for each in kernels)
    for kernel in kernels:
        used, held = kernel.resources, kernel.occupancy
        figures = (
            used.registers or "",
            size(used.shared_bytes) if used.shared_bytes else "",
            f"{held.share:.0%}" if held else "",
            kernel.shape.instructions or "",
        )
        code = ", ".join(shape_traits(kernel.shape))
        calls = f"{kernel.launch_count:,}" if is_repeated else ""
        rows.append(
            (*time_cells(kernel.predicted, ranked), calls, *figures, code, KernelView(kernel).summary())
        )
    headings = (*TIME_HEADINGS, "calls", *_FIGURES, "shape", "findings")
    numbers = (*TIME_HEADINGS[:2], "calls", *_FIGURES)
    sheet = Sheet(headings, rows, numbers, shared=_OPTIONAL, optional=_OPTIONAL)
    if _are_candidates(kernels):
        return with_settings("candidate", [each.config for each in kernels], sheet)
    named = [(label, *row) for label, row in zip(kernel_labels(kernels), rows, strict=True)]
    return replace(sheet, headings=(f"kernel, {kernels[0].arch}", *headings), rows=named)


def kernel_labels(kernels: Sequence[Kernel]) -> list[str]:
    """Each kernel's name, with the settings that tell it from the others of that name and architecture."""
    names, labels = distinct_names(each.demangled for each in kernels), dict[int, str]()
    for (name, _), own in grouped(kernels, lambda each: (each.demangled, each.arch)).items():
        settings = differing([each.config for each in own])
        texts = numbered([f"{names[name]} {spaced(each)}".rstrip() for each in settings])
        labels.update(zip(map(id, own), texts, strict=True))
    return [labels[id(each)] for each in kernels]


def _launch_sheet(kernels: Sequence[Kernel]) -> Sheet:
    rows = []
    for kernel in kernels:
        usual = kernel.launches[0]
        facts = launch_summary(
            usual.grid, usual.block, len(kernel.launches) - 1, kernel.resources, kernel.shape, usual.occupancy
        )
        total = "no time" if kernel.total_us is None else microseconds(kernel.total_us)
        view = KernelView(kernel)
        lines = (*map(plain, view.calls(1)), plain(facts, "dim"))
        about = Text("\n").join((Text.assemble(plain(kernel.label), "  ", view.summary()), *lines))
        rows.append((total, f"{kernel.launch_count:,}", kernel.origin, about))
    return Sheet(("total us", "calls", "from", "kernel"), rows, ("total us", "calls"))


def totals(kernels: Sequence[Kernel]) -> Iterator[str]:
    """The time of a script's kernels, and how much of it a change to its own could touch."""
    origins = ", ".join(
        f"{number} {origin}" for origin, number in Counter(k.origin for k in kernels).most_common()
    )
    launches = count(sum(kernel.launch_count for kernel in kernels), "launch", "launches")
    total = sum(kernel.total_us or 0.0 for kernel in kernels)
    yield f"{count(len(kernels), 'kernel')} ({origins}), {launches}, {microseconds(total)} us on the GPU."
    own = sum(kernel.total_us or 0.0 for kernel in kernels if is_own(kernel))
    if 0 < own < total:
        yield f"Your own kernels take {percent(own / total)} of that, and libraries the rest."
