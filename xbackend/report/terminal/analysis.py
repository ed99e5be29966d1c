"""The output of `analyze`."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from xbackend.model.code.counters import LaunchCounters
from xbackend.model.code.kernel import Kernel
from xbackend.model.code.names import distinct_names, short_name
from xbackend.model.runs.results import AnalysisFindings
from xbackend.model.words import count
from xbackend.report.kernel.answer import advice_on, undecided_hint, urgency
from xbackend.report.kernel.counters import profile_rows, symptom_tally
from xbackend.report.kernel.parts import KernelPart
from xbackend.report.kernel.prices import folded
from xbackend.report.kernel.view import KernelView
from xbackend.report.terminal.kernel import (
    Repeats,
    render_around,
    render_in_detail,
    render_minor,
    render_tally,
)
from xbackend.report.terminal.sheet import Sheet
from xbackend.report.text import grid, one_row, plain

# More kernels than this get one row each.
_MOST_IN_DETAIL = 8
_MOST_ROWS, _MOST_PROFILES = 200, 24
_TITLE_WIDTH = 400


def render_analysis(analysis: AnalysisFindings) -> Iterator[RenderableType]:
    kernels = analysis.kernels
    if len(kernels) > _MOST_IN_DETAIL and not any(kernel.listing for kernel in kernels):
        yield from _overview(kernels)
    elif kernels:
        yield from render_in_detail([(_title(each), each) for each in kernels])
    if analysis.profiles:
        yield from [Text()] if kernels else ()
        yield from _counters(analysis.profiles)
    instructions = sum(kernel.shape.instructions for kernel in kernels)
    code = count(instructions, "instruction") if instructions else "no code"
    functions = f"{count(len(kernels), 'function')}, {code}"
    launches = count(len(analysis.profiles), "launch", "launches")
    yield Text(f"{analysis.kind}: {functions if kernels else launches}", "dim")


def _title(kernel: Kernel) -> str:
    return kernel.demangled[:_TITLE_WIDTH] + ("..." if len(kernel.demangled) > _TITLE_WIDTH else "")


def _counters(profiles: Sequence[LaunchCounters]) -> Iterator[RenderableType]:
    repeats = Repeats()
    if len(profiles) > 1:
        yield from (plain(symptom_tally(profiles), "bold"), Text())
    for profile in profiles[:_MOST_PROFILES]:
        if rows := repeats.without(profile_rows(profile), "remedy"):
            yield from (plain(short_name(profile.kernel), "bold"), grid(rows), Text())
    if len(profiles) > _MOST_PROFILES:
        yield Text(f"These are the first {_MOST_PROFILES}; --kernel NAME selects, and --json has all.", "dim")


def _overview(kernels: Sequence[Kernel]) -> Iterator[RenderableType]:
    shown = sorted(kernels, key=urgency)[:_MOST_ROWS]
    names = distinct_names(each.demangled for each in shown)
    yield from render_tally(kernels)
    numbers = ("instr", "regs", "shared", "spill", "loops")
    rows = [
        (
            one_row(plain(names[each.demangled])),
            each.arch or "",
            each.shape.instructions or "",
            each.resources.registers or "",
            each.resources.shared_bytes or "",
            each.resources.spill_store_bytes or "",
            len(each.shape.loops) or "",
            KernelView(each).summary(),
        )
        for each in shown
    ]
    headings = ("function", "arch", *numbers, "findings")
    sheet = Sheet(headings, rows, numbers, shared=["arch"], optional=("loops", "shared", "instr"))
    yield from render_around(
        advice_on(KernelPart(names[each.demangled], each) for each in shown)[:1], [sheet]
    )
    minor = [hazard for kernel in kernels for hazard in kernel.hazards if hazard.is_minor]
    rules = Counter(hazard.rule for hazard in minor)
    yield from render_minor(folded((f"{rule} in {number}" for rule, number in rules.most_common()), minor))
    cut = f"These are the {_MOST_ROWS} most urgent; --json has all." if len(kernels) > _MOST_ROWS else ""
    hints = (cut, "--kernel NAME and --arch show fewer, in detail.", undecided_hint(shown))
    yield Text(" ".join(filter(None, hints)), "dim")
