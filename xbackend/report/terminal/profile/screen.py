"""A profile on one screen: the step's time, what to change, and the top of each table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from xbackend.analysis.steps.tables import TABLES
from xbackend.report.steps.outline import outline
from xbackend.report.steps.view import ProfileView
from xbackend.report.terminal.kernel import Repeats
from xbackend.report.terminal.profile.tables import INDENT, Telling, finding_lines, row_table
from xbackend.report.text import plain, title_line

# At least this width is assumed when choosing what fits, so a narrow terminal scrolls and loses nothing.
_LINES, _WIDTH = 45, 100
_MOST_FINDINGS = 8
_WAY_DOWN = "--row ID shows a row's calls, kernels and code, --table NAME a whole table; --out DIR keeps it."


@dataclass(frozen=True)
class ProfileScreen:
    view: ProfileView

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        wide = options.update_width(max(options.max_width, _WIDTH))
        for rows, tellings in _layouts(min(len(self.view.major_findings), _MOST_FINDINGS)):
            if len(console.render_lines(Group(*self._parts(rows, tellings, wide.max_width)), wide)) <= _LINES:
                break
        yield from self._parts(rows, tellings, options.max_width)

    def _parts(self, rows: int, tellings: Sequence[Telling], width: int) -> Iterator[RenderableType]:
        view = self.view
        yield title_line(view.found.title, view.about)
        yield plain(view.answer, "bold")
        yield plain(view.steps_text, "dim")
        yield Text()
        yield from self._findings(tellings, width)
        for table in filter(view.tables.is_telling, TABLES):
            # A tree spends some of its rows on the way to its leaves.
            shown = outline(view.tables, table, rows + 1 if table == "modules" else rows)
            heading = f"{table}, {len(shown)} of {len(view.tables.whole(table)):,}"
            yield from (Text(), row_table(view, heading, shown, width, is_cut=True))
        yield Text()
        yield from (plain(each, "yellow") for each in view.notes)
        if view.found.calls:
            yield from (Text(view.legend, "dim"), Text(_WAY_DOWN, "dim"))

    def _findings(self, tellings: Sequence[Telling], width: int) -> Iterator[RenderableType]:
        view = self.view
        shown = view.major_findings[: len(tellings)]
        yield Text("What to change, and what it would save", "bold") if shown else Text(view.no_findings_text)
        repeats = Repeats()
        for finding, telling in zip(shown, tellings, strict=True):
            is_quoted = bool(finding.library_source) or repeats.is_new(finding.text)
            yield from finding_lines(view, finding, telling, width, is_quoted)
        if rest := [each for each in view.found.findings if each not in shown]:
            folded = plain(view.folded_text(rest), "dim")
            folded.no_wrap, folded.overflow = True, "ellipsis"
            yield Padding(folded, (0, 0, 0, INDENT))


def _layouts(findings: int) -> Iterator[tuple[int, tuple[Telling, ...]]]:
    """The rows of each table and how much is told of each finding, from the fullest screen to the barest."""
    tellings = [Telling.MESSAGE] * findings

    def cut(telling: Telling, spared: int, rows: int) -> Iterator[tuple[int, tuple[Telling, ...]]]:
        for position in reversed(range(spared, findings)):
            tellings[position] = min(tellings[position], telling)
            yield rows, tuple(tellings)

    yield from ((rows, tuple(tellings)) for rows in (8, 6, 5, 4, 3))
    yield from cut(Telling.CHANGE, 1, 3)
    yield from cut(Telling.HEAD, 4, 3)
    yield 2, tuple(tellings)
    yield from cut(Telling.HEAD, 3, 2)
