"""The answer of `decide`: what to write, the criteria side by side, and where each form breaks."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from xbackend.model.code.verdict import Grade
from xbackend.model.frontend import is_frontend
from xbackend.model.runs.decision import Choice, Correctness, Form
from xbackend.model.runs.key import format_settings
from xbackend.model.runs.record import Record
from xbackend.model.words import count
from xbackend.report.predicted import with_band
from xbackend.report.runs.answer import answer, answer_legend, answer_rows, title_of
from xbackend.report.runs.cases import cases_of, gathered, grouped
from xbackend.report.runs.predicted import (
    difference_sentences,
    lead_sentences,
    predicted_standing,
    prediction_legend,
    prediction_notes,
)
from xbackend.report.runs.side_by_side import SideBySide, side_by_side
from xbackend.report.runs.simulated import simulation_notes
from xbackend.report.terminal.sheet import Sheet
from xbackend.report.text import (
    Row,
    bullets,
    graded,
    grid,
    hanging,
    listed,
    microseconds,
    plain,
    span,
    title_line,
)

_STAGES = {
    "frontend": "by the frontend, in the PTX",
    "ptxas": "by ptxas",
    None: "at a stage that is not known",
}
_CRITERIA = ("correctness", "shape kept", "dependencies", "registers", "transform risk", "to validate")


def render_decision(
    forms: Sequence[Form], choices: Sequence[Choice], every: Sequence[Record]
) -> Iterator[RenderableType]:
    records = [each for each in every if is_frontend(each.key.backend)]
    yield title_line(records[0].key.probe, _sweep_summary(records))
    yield from _failures([record for record in every if record.status.failed])
    sides = side_by_side(every)
    for found in sides:
        yield from (
            plain(f"{found.compilers}: {each}".removeprefix(": "), "bold")
            for each in [" ".join(answer(found))]
            if each
        )
    advice = gathered((_advice(each, _forms_of(each, forms), records), _frontend(each)) for each in choices)
    yield from (plain(f"{listed(names)}: {text}", "bold") for text, names in advice.items())
    yield from _side_by_side(sides)
    yield from (Text(), _criteria_sheet(forms, choices, records))
    if changes := list(_change_rows(forms, choices)):
        yield from (Text(), Text("What the compilers change", "bold"), grid(changes))
    yield Text()
    centres = [record for record in records if record.predicted]
    yield from bullets((*lead_sentences(centres), *difference_sentences(centres)))
    if _intents_differ(records):
        yield Text("The variants have different intents, and each is graded on its own.", "yellow")
    is_checked = any(
        each.verified or each.wrong or each.simulated for each in (form.correctness for form in forms)
    )
    yield Text(
        "Shape is kept where the grade is stable or locally_stable, and dependencies unless it is lost or "
        "unknown. The risk names the axes along which the shape comes or goes. The cheapest form is the "
        "first that the probe lists."
        + ("" if is_checked else " Nothing was launched, so no result was verified."),
        "dim",
    )
    if any(form.correctness.simulated for form in forms):
        yield Text(
            "Without a launch, the simulator verifies only the centre of each form's sweep, and its rivals.",
            "dim",
        )
    if legend := prediction_legend(records):
        yield plain(legend, "dim")
    yield from (plain(note, "yellow") for note in (*simulation_notes(records), *prediction_notes(records)))


def _side_by_side(sides: Sequence[SideBySide]) -> Iterator[RenderableType]:
    for found in sides:
        yield from (Text(), *([plain(title_of(found), "bold")] if found.compilers else []))
        yield Sheet(("", *(each.backend for each in found.sides)), answer_rows(found))
    yield from (plain(each, "dim") for each in dict.fromkeys(map(answer_legend, sides)))


def _criteria_sheet(forms: Sequence[Form], choices: Sequence[Choice], records: Sequence[Record]) -> Sheet:
    rows: list[Sequence[object]] = []
    for choice in choices:
        rows.append([plain(_frontend(choice), "bold")])
        for form in _forms_of(choice, forms):
            times = (f"{microseconds(form.time_us)} us" if form.time_us else "", _predicted(form, records))
            rows.append([f"  {form.variant}", *_criteria(form), *(times if form.graded else ())])
    headings = ("", *_CRITERIA, "time", "predicted us")
    return Sheet(headings, rows, optional=("dependencies", "to validate", "registers"))


def _change_rows(forms: Sequence[Form], choices: Sequence[Choice]) -> Iterator[Row]:
    """Each change once, with the forms that have it, and their frontends unless all do."""
    named = [(_frontend(choice), form) for choice in choices for form in _forms_of(choice, forms)]
    found = gathered(
        ((form.variant, grade, how), (name, evidence))
        for name, form in named
        for grade, how, evidence in _changes(form)
    )
    variants: dict[tuple[Grade | None, str], list[str]] = {}
    for (variant, grade, how), own in found.items():
        names = list(dict.fromkeys(name for name, _ in own))
        scope = f" ({listed(names)})" if len(names) < len(choices) else ""
        whose = f"in {own[0][0]}, " if len({evidence for _, evidence in own}) > 1 else ""
        evidence = f": {whose}{own[0][1]}" if own[0][1] else ""
        variants.setdefault((grade, f"{how}{scope}{evidence}"), []).append(variant)
    for (grade, text), names in variants.items():
        yield "\n  ".join(names), Text.assemble(graded(grade), " ", plain(text)) if grade else plain(text)
    for why in dict.fromkeys(why for form in forms for why in form.not_tried):
        yield "not tried", plain(why, "dim")


def _predicted(form: Form, records: Sequence[Record]) -> str:
    if not form.predicted:
        return ""
    centre = next(each for each in records if each.predicted is form.predicted)
    rivals = [each for each in records if each.key.rivalry == centre.key.rivalry]
    return f"{with_band(form.predicted)} {predicted_standing(centre, rivals)}".rstrip()


def _failures(failed: Sequence[Record]) -> Iterator[RenderableType]:
    for (status, options), same in grouped(
        failed, lambda r: (r.status, format_settings(r.key.changed_options))
    ).items():
        forms = listed(dict.fromkeys(f"{each.key.backend}/{each.key.variant}" for each in same))
        where = f"{count(len(same), 'cell')} of {forms}" + (f", with {options}" if options else "")
        yield hanging(plain(status, "red"), plain(f"{where}. In {same[0].key}: {same[0].cause}"))


def _intents_differ(records: Sequence[Record]) -> bool:
    cases = cases_of(records).values()
    return any(len({each.verdict.intent for each in rivals if each.verdict}) > 1 for rivals in cases)


def _frontend(choice: Choice) -> str:
    return f"{choice.backend} ({choice.compilers})" if choice.compilers else choice.backend


def _forms_of(choice: Choice, forms: Sequence[Form]) -> list[Form]:
    return [form for form in forms if (form.backend, form.compilers) == (choice.backend, choice.compilers)]


def _sweep_summary(records: Sequence[Record]) -> str:
    values: dict[str, dict[object, None]] = {}
    for key in (record.key for record in records):
        for name, value in (*key.parameters.items(), ("arch", key.arch), *key.changed_options.items()):
            values.setdefault(name, {})[value] = None
    axes = (f"{name}={','.join(map(str, _numbers_ascending(list(own))))}" for name, own in values.items())
    return f"{count(len(records), 'cell')}: {' '.join(axes)}"


def _numbers_ascending(values: list[object]) -> list[object]:
    return sorted(values, key=lambda value: value if isinstance(value, int | float) else 0)


def _criteria(form: Form) -> list[Text]:
    if not form.graded:
        return [_correctness(form.correctness) if form.correctness.failed else Text("unsupported", "dim")]
    spill = f", spills {form.spill_bytes} B" if form.spill_bytes else ""
    risk = ", ".join(form.sensitive_to) or (
        "none"
        if form.keep_shape == form.graded
        else "always changed"
        if not form.keep_shape
        else "combinations"
    )
    return [
        _correctness(form.correctness),
        _share(form.keep_shape, form.graded),
        _share(form.keep_dependencies, form.graded),
        Text(span(form.registers or (0,), str) + spill),
        plain(risk),
        Text(f"{form.instructions_to_read:,} instr, {count(form.loops_to_read, 'loop')}"),
    ]


def _correctness(found: Correctness) -> Text:
    counts = {"right": found.verified + found.simulated, "wrong": found.wrong, "failed": found.failed}
    said = ", ".join(f"{number} {word}" for word, number in counts.items() if number)
    return Text(said or "not run", "red" if found.wrong or found.failed else "" if said else "dim")


def _share(part: int, whole: int) -> Text:
    return Text(f"{part} of {whole}", "green" if part == whole else "yellow" if part else "red")


def _advice(choice: Choice, forms: Sequence[Form], records: Sequence[Record]) -> str:
    if not any(form.graded for form in forms):
        return "no form was built, so nothing is known of its shape."
    is_faulty = any(form.correctness.wrong or form.correctness.failed for form in forms)
    holds = "works and keeps the shape" if is_faulty else "keeps the shape"
    if choice.by_default is None:
        closest = f"; {choice.closest} comes closest" if choice.closest else ""
        return f"no form {holds} throughout{closest}."
    start = f"the cheapest form that {holds} is {choice.by_default}"
    built = (each for each in records if each.key.backend == choice.backend and each.grade)
    if not any(record.key.changed_options for record in built):
        return f"{start}."
    if choice.under_every_option == choice.by_default:
        return f"{start}, under every option tried."
    firm = choice.under_every_option
    return f"{start}; under every option tried, {f'it is {firm}' if firm else 'none does'}."


def _changes(form: Form) -> Iterator[tuple[Grade | None, str, str]]:
    """The grade, if it is lowered; what happens and when; and the evidence."""
    for each in form.breaks:
        yield each.grade, f"{_STAGES.get(each.stage, each.stage)}, {'; '.join(each.where)}", each.reason
    for loop in form.unrolling:
        factor = span((loop.least, loop.most), str)
        yield None, f"unrolled {factor} times {_STAGES[loop.stage]}, {'; '.join(loop.where)}", ""
