"""An autotuner's candidates in the order of their predicted times."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.console import RenderableType
from rich.text import Text

from xbackend.model.code.cost import PredictedTime
from xbackend.model.code.tuning import Tuning
from xbackend.model.runs.key import Parameters, format_settings
from xbackend.report.difference import difference
from xbackend.report.predicted import LIMITERS, card_of, roughly, roughly_times
from xbackend.report.runs.predicted import BEST, TIE
from xbackend.report.terminal.sheet import Sheet
from xbackend.report.text import plain, size

TIME_HEADINGS = ("predicted us", "rank", "limited by")
# With more autotuners, as a compiled model has, only the notes name their choices.
_MOST_TABLES = 4
# More settings than this that vary get a column each.
_MOST_IN_A_CELL = 2


def time_cells(predicted: PredictedTime | None, ranked: Sequence[PredictedTime]) -> tuple[str, str, str]:
    """The cells under TIME_HEADINGS. `ranked` are the times of all rivals in order, or empty."""
    if predicted is None:
        return "", "", ""
    rank = roughly_times(predicted.time_us / ranked[0].time_us) if ranked else ""
    if ranked and predicted.ties_with(ranked[0]):
        rank = TIE if any(each.ties_with(ranked[0]) for each in ranked[1:]) else BEST
    return roughly(predicted.time_us), rank, LIMITERS[predicted.limiter]


def band_text(predicted: PredictedTime) -> str:
    return (
        f"~ is predicted for the {card_of(predicted)} with a cold L2, to ±{predicted.error:.0%}; "
        "times inside that band tie."
    )


def worst_text(ranked: Sequence[PredictedTime]) -> str:
    """Why the last of these candidates loses; empty if it ties with the first."""
    if len(ranked) < 2 or ranked[-1].ties_with(ranked[0]):
        return ""
    return f"Against the best, the slowest candidate is {difference(ranked[-1], ranked[0])}."


def spaced(settings: Parameters) -> str:
    return " ".join(format_settings({name: value}) for name, value in settings.items())


def differing(configs: Sequence[Parameters]) -> list[Parameters]:
    """Each candidate's settings, without those that all share."""
    shared = {name for name, value in configs[0].items() if all(each.get(name) == value for each in configs)}
    return [{name: value for name, value in each.items() if name not in shared} for each in configs]


def with_settings(title: str, configs: Sequence[Parameters], sheet: Sheet) -> Sheet:
    """The sheet, with each row's settings in front. Those that never vary are given once, below it."""
    own = differing(configs) if len(configs) > 1 else configs
    names = list(dict.fromkeys(name for each in own for name in each))
    shared = spaced({name: value for name, value in configs[0].items() if name not in names})
    has_columns = len(names) > _MOST_IN_A_CELL
    fronts = [[each.get(name, "") for name in names] if has_columns else [spaced(each)] for each in own]
    return replace(
        sheet,
        headings=(*(names if has_columns else [title]), *sheet.headings),
        rows=[(*front, *row) for front, row in zip(fronts, sheet.rows, strict=True)],
        numbers=(*names, *sheet.numbers),
        constants=[shared] if shared else [],
    )


def _times(tuning: Tuning) -> list[PredictedTime]:
    return [each.predicted for each in tuning.candidates if each.predicted]


def tuning_title(tuning: Tuning) -> str:
    return f"The candidates of {tuning.kernel}"


def tuning_sheet(tuning: Tuning) -> Sheet:
    ranked = _times(tuning)
    rows = []
    for each in tuning.candidates:
        time, rank, limiter = time_cells(each.predicted, ranked)
        shared = size(each.shared_bytes) if each.shared_bytes else ""
        rows.append((time, rank, limiter or each.why_no_time, each.registers or "", shared))
    figures = Sheet(
        (*TIME_HEADINGS, "regs", "shared"),
        rows,
        numbers=(*TIME_HEADINGS[:2], "regs", "shared"),
        shared=("limited by", "regs", "shared"),
        optional=("shared", "regs"),
    )
    return with_settings("settings", [each.config for each in tuning.candidates], figures)


def tuning_remarks(tuning: Tuning) -> list[str]:
    ranked = _times(tuning)
    return list(filter(None, (worst_text(ranked), band_text(ranked[0]))))


def render_tunings(tunings: Sequence[Tuning]) -> Iterator[RenderableType]:
    """Their tables. The opening of the output has said what marks a prediction."""
    for tuning in tunings if len(tunings) <= _MOST_TABLES else ():
        yield from (Text(), plain(tuning_title(tuning), "bold"), tuning_sheet(tuning))
        if worst := worst_text(_times(tuning)):
            yield plain(worst, "dim")
