"""Which frontend to write a probe in: the sentences and the table of a side-by-side comparison."""

from collections.abc import Callable, Sequence

from xbackend.model.frontend import is_frontend
from xbackend.model.words import count
from xbackend.report.predicted import roughly, roughly_times
from xbackend.report.runs.explain import CLOSE
from xbackend.report.runs.side_by_side import BackendSide, FormFacts, FormTime, SideBySide
from xbackend.report.text import listed, microseconds, span, times

TITLE = "Side by side"
_MOST_CASES, _MOST_INSTRUCTIONS = 12, 3
_ARROW = " → "
_LEGEND = (
    f"Each entry reads plain{_ARROW}tuned, and is given once if both are the same. The plain form is the "
    "first that the probe lists, and the tuned form {tuned}."
)


def title_of(found: SideBySide) -> str:
    return f"{TITLE}: {found.compilers}" if found.compilers else TITLE


def answer(found: SideBySide) -> list[str]:
    """Which frontends are fastest, which of them takes the least to write, and how the others stand."""
    frontends = [each for each in found.sides if is_frontend(each.backend)]
    ranked = [each for each in frontends if _ratios(each)]
    # A frontend that lacks a case cannot be level in all.
    most = max((len(_ratios(each)) for each in ranked), default=0)
    whole = [each for each in ranked if len(_ratios(each)) == most]
    level = [each for each in whole if max(_ratios(each)) <= 1 + CLOSE]
    leading = level or sorted(whole, key=lambda each: max(_ratios(each)))[:1]
    sentences = [_speed(found, leading, bool(level))] if leading else []
    shortest_leader, shortest = _shortest(leading), _shortest(frontends)
    if shortest_leader:
        start = f"Of those, {shortest_leader.backend} is the shortest, at" if len(leading) > 1 else "It takes"
        sentences.append(f"{start} {_writing(shortest_leader.tuned)}.")
    if shortest and shortest not in leading:
        speed = f", and {_standing(found, shortest)}" if _ratios(shortest) else ""
        sentences.append(
            f"The shortest tuned form is {shortest.backend}'s: it has {_writing(shortest.tuned)}{speed}."
        )
    if others := [each for each in found.sides if each not in frontends and _ratios(each)]:
        standings = (f"{each.backend} {_standing(found, each)}" for each in others)
        sentences.append(f"With no kernel to write, {'; '.join(standings)}.")
    return sentences


def _ratios(side: BackendSide) -> list[float]:
    return [each.relative_time for each in side.tuned.times if each and each.relative_time]


def _shortest(sides: Sequence[BackendSide]) -> BackendSide | None:
    known = (each for each in sides if each.tuned.source_lines)
    return min(known, key=lambda each: each.tuned.source_lines or 0, default=None)


def _speed(found: SideBySide, leading: Sequence[BackendSide], is_level: bool) -> str:
    cases, first = len(_ratios(leading[0])), leading[0]
    scope = f"{cases} of {len(found.cases)} cases" if cases < len(found.cases) else "every case"
    scope = f" in {scope}" if len(found.cases) > 1 else ""
    if not is_level:
        return (
            f"No frontend is fastest{scope}. The closest is {first.backend}, which {_standing(found, first)}."
        )
    names, verb = listed(each.backend for each in leading), "is" if len(leading) == 1 else "are"
    is_best = all(max(_ratios(each)) == 1 for each in leading)
    standing = "fastest or tied" if is_best else f"within {CLOSE:.0%} of the fastest"
    standing = standing if found.is_measured else "predicted to be fastest or to tie"
    return f"When tuned, {names} {verb} {standing}{scope}."


def _standing(found: SideBySide, side: BackendSide) -> str:
    if max(_ratios(side)) == 1:
        return "is fastest or tied" if found.is_measured else "is predicted to be fastest or to tie"
    verb = "takes" if found.is_measured else "is predicted to take"
    return f"{verb} {_ratio_span(found, side.tuned)} the time of the fastest"


def _writing(form: FormFacts) -> str:
    lines = count(form.source_lines or 0, "line")
    if form.inline_ptx is None:
        return lines
    inline = f"inline PTX for {listed(form.inline_ptx)}" if form.inline_ptx else "no inline PTX"
    return f"{lines} and {inline}"


def _ratio_span(found: SideBySide, form: FormFacts) -> str:
    ratios = [each.relative_time for each in form.times if each and each.relative_time]
    if set(ratios) == {1}:
        return "best" if found.is_measured else "~best"
    return span(ratios, times if found.is_measured else roughly_times)


def answer_rows(found: SideBySide) -> list[list[str]]:
    """A label and an entry for each side. Rows of which nothing is known are left out."""

    def row(label: str, spell: Callable[[FormFacts], str]) -> list[str]:
        return [label, *(_pair(spell(each.plain), spell(each.tuned)) for each in found.sides)]

    def time_row(number: int, case: str) -> list[str]:
        label = f"{'time' if found.is_measured else 'predicted'}, us" + (f": {case}" if case else "")
        return row(label, lambda form: _time_text(form.times[number]))

    rows = [
        row("form", lambda form: ", ".join(form.variants)),
        *(time_row(number, case) for number, case in enumerate(found.cases[:_MOST_CASES])),
        ["tuned, against the fastest", *(_ratio_span(found, each.tuned) for each in found.sides)],
        row("shape kept", _shape_text),
        row("lines of source", lambda form: str(form.source_lines or "")),
        row("inline PTX", _ptx_text),
        row("compile, s", _compile_text),
        row("host, us a call", lambda form: microseconds(form.host_us) if form.host_us else ""),
    ]
    return [each for each in rows if any(each[1:])]


def _pair(plain: str, tuned: str) -> str:
    return plain if plain == tuned else f"{plain or '?'}{_ARROW}{tuned or '?'}"


def _time_text(time: FormTime | None) -> str:
    if time and time.time_us is not None:
        return microseconds(time.time_us)
    return roughly(time.predicted_us) if time and time.predicted_us else ""


def _shape_text(form: FormFacts) -> str:
    if not form.graded:
        return ""
    return {0: "no", form.graded: "yes"}.get(form.keep_shape, f"{form.keep_shape} of {form.graded}")


def _ptx_text(form: FormFacts) -> str:
    if form.inline_ptx is None:
        return ""
    is_short = len(form.inline_ptx) <= _MOST_INSTRUCTIONS
    return (", ".join(form.inline_ptx) or "none") if is_short else count(len(form.inline_ptx), "kind")


def _compile_text(form: FormFacts) -> str:
    return "" if form.compile_s is None else f"{form.compile_s:.1f}{'*' if form.is_first_compile else ''}"


def answer_legend(found: SideBySide) -> str:
    forms = [form for side in found.sides for form in (side.plain, side.tuned)]
    is_ranked = any(map(_ratios, found.sides))
    notes = {
        _LEGEND.format(tuned="the fastest" if is_ranked else "the last"): True,
        "Lines count the kernel and all that it uses, without comments.": any(
            each.source_lines for each in forms
        ),
        "* includes starting the compiler.": any(each.is_first_compile for each in forms),
        f"Times are shown for {_MOST_CASES} of {len(found.cases)} cases.": is_ranked
        and len(found.cases) > _MOST_CASES,
    }
    return " ".join(text for text, applies in notes.items() if applies)
