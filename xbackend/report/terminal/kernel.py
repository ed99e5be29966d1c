"""Kernels in detail: for each its answer, and then its code. What several share is said once."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from xbackend.model.code.kernel import Kernel
from xbackend.model.code.shape import format_address
from xbackend.model.words import count
from xbackend.report.kernel import answer
from xbackend.report.kernel.answer import Advice
from xbackend.report.kernel.findings import is_own, undecided_places, verdict_rows
from xbackend.report.kernel.prices import major, minor_text
from xbackend.report.kernel.shape import shown_loops
from xbackend.report.kernel.view import KernelView
from xbackend.report.text import Row, grid, hanging, plain, title_line

MOST_ADVICE = 6
_ACCESSES = re.compile(r"[\d,]+ access(es)?")


class Repeats:
    """Remembers what one output has said."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def is_new(self, text: str) -> bool:
        """Whether this is the first time that it is asked about."""
        is_new = text not in self._said
        self._said.add(text)
        return is_new

    def without(self, rows: Iterable[Row], *labels: str) -> list[Row]:
        """The rows, less those with one of these labels whose text was shown before."""
        return [(label, text) for label, text in rows if label not in labels or self.is_new(text.plain)]

    def shortened(self, rows: Iterable[Row], *labels: str) -> list[Row]:
        """As `without`, but such a row stays and points to the earlier one."""
        return [
            (label, text if label not in labels or self.is_new(text.plain) else Text("as above", "dim"))
            for label, text in rows
        ]


def render_advice(advice: Iterable[Advice], repeats: Repeats | None = None) -> Iterator[RenderableType]:
    repeats = repeats or Repeats()
    for title, each in answer.titled(advice):
        rows = repeats.shortened(each.rows(), "why", "remedy", "where")
        yield Group(plain(title, "bold"), grid(rows))


def render_around(advice: Sequence[Advice], middle: Iterable[RenderableType]) -> Iterator[RenderableType]:
    """The first change, then a table and what goes with it, and then the next few changes."""
    blocks = list(render_advice(advice[:MOST_ADVICE]))
    yield from (*blocks[:1], Text(), *middle, *([Text()] if blocks[1:] else []), *blocks[1:])
    if (left := len(advice) - MOST_ADVICE) > 0:
        yield Text(f"The view of each kernel has {count(left, 'lesser hazard')} besides.", "dim")


def render_tally(kernels: Sequence[Kernel], noun: str = "kernel") -> Iterator[RenderableType]:
    if grades := answer.grade_tally(kernels):
        yield grades
    yield plain(answer.hazard_tally(kernels, noun), "bold")


def render_in_detail(named: Sequence[tuple[str, Kernel]]) -> Iterator[RenderableType]:
    """The kernels under their titles, the most urgent first."""
    kernels, repeats = [kernel for _, kernel in named], Repeats()
    loops = (loop for each in kernels for loop in shown_loops(each.shape))
    reasons = Counter(loop.prediction.why_bound for loop in loops if loop.prediction)
    common = [reason for reason, number in reasons.items() if reason and number > 1]
    if len(kernels) > 1:
        yield from render_tally(kernels)
    for title, kernel in sorted(named, key=lambda each: answer.urgency(each[1])):
        view = KernelView(kernel, explained_bounds=common)
        if len(kernels) > 1:
            yield Text()
        yield title_line(title, view.subtitle)
        yield from render_grade(kernel)
        if time := answer.kernel_time(kernel):
            yield plain(time, "bold")
        yield from render_findings(kernel, repeats)
        yield from render_details(repeats.without(view.details(), "tools", "flags"))
        if kernel.listing:
            yield _listing(kernel)
    if common:
        yield plain(f'"At least" marks a lower bound for a loop, since {", or since ".join(common)}.', "dim")
    if hint := answer.undecided_hint(kernels):
        yield plain(hint, "dim")


def render_grade(kernel: Kernel) -> Iterator[RenderableType]:
    if rows := list(verdict_rows(kernel.verdict, kernel.shape.language, kernel.quoted_lines)):
        yield Text.assemble(("Grade: ", "bold"), rows[0][1])
        yield from (hanging(Text(" "), text) for _, text in rows[1:])


def render_findings(kernel: Kernel, repeats: Repeats) -> Iterator[RenderableType]:
    """What to change, the largest first, and what could not be decided."""
    shape = kernel.shape
    advice = [
        Advice(each, shape.language, kernel.quoted_lines, is_own=is_own(kernel))
        for each in major(kernel.hazards)
    ]
    yield from render_advice(advice, repeats)
    if not advice and (text := answer.no_hazard_text(kernel)):
        yield plain(text, "bold")
    yield from render_minor(minor_text(kernel.hazards))
    for each in shape.undecided:
        is_new = repeats.is_new(_ACCESSES.sub("", each.message))
        what = each.message if is_new else f"{count(each.count, 'access', 'accesses')}, as above"
        text = f"{what} ({undecided_places(each, shape.language)})."
        yield hanging(Text("Undecided:", "magenta"), plain(text))


def render_minor(text: str) -> Iterator[RenderableType]:
    if text:
        yield hanging(Text("Minor:", "dim"), plain(f"{text}.", "dim"))


def render_details(rows: Iterable[Row]) -> Iterator[RenderableType]:
    if rows := list(rows):
        yield from (Text("Details:", "dim"), grid(rows))


def _listing(kernel: Kernel) -> Text:
    has_codes = any(line.control for line in kernel.listing)
    lines = (
        ["", "  control codes are wait mask:read barrier:write barrier:yield:stall"] if has_codes else [""]
    )
    source = None
    for line in kernel.listing:
        code = f"{line.control or ''!s:<12}" if has_codes else ""
        note = f"    // {line.source}" if line.source and line.source != source else ""
        address = format_address(kernel.shape.language, line.address)
        lines.append(f"  {address}  {code}{'| ' * line.loop_depth}{line.text}{note}")
        source = line.source
    return plain("\n".join(lines))
