"""The answer of `decide`: the criteria side by side, where each form breaks, and what to write."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from xbackend.model.frontend import is_frontend
from xbackend.model.runs.decision import Choice, Correctness, Form
from xbackend.model.runs.key import format_settings
from xbackend.model.runs.record import Record
from xbackend.model.words import count
from xbackend.report.predicted import with_band
from xbackend.report.runs.answer import answer, answer_legend, answer_rows, title_of
from xbackend.report.runs.cases import cases_of, grouped
from xbackend.report.runs.predicted import (
    difference_sentences,
    lead_sentences,
    predicted_standing,
    prediction_legend,
    prediction_notes,
)
from xbackend.report.runs.side_by_side import side_by_side
from xbackend.report.runs.simulated import simulation_notes
from xbackend.report.text import graded, hanging, listed, microseconds, plain, span, table_of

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
    yield Text.assemble(plain(records[0].key.probe, "bold"), "  ", plain(_sweep_summary(records), "dim"))
    yield from _side_by_side(every)
    is_timed = any(form.time_us for form in forms)
    is_predicted = any(form.predicted for form in forms)
    table = table_of(
        "", *_CRITERIA, *(["time"] if is_timed else []), *(["predicted us"] if is_predicted else [])
    )
    for choice in choices:
        table.add_row(plain(_frontend(choice), "bold"))
        for form in _forms_of(choice, forms):
            time = f"{microseconds(form.time_us)} us" if form.time_us else ""
            times = [*([time] if is_timed else []), *([_predicted(form, records)] if is_predicted else [])]
            table.add_row(plain(f"  {form.variant}"), *_criteria(form), *(times if form.graded else ()))
    yield table
    for choice in choices:
        yield Text()
        own = _forms_of(choice, forms)
        yield Text.assemble(plain(f"{_frontend(choice)}: ", "bold"), plain(_advice(choice, own, records)))
        rows = [(form.variant, change) for form in own for change in _changes(form)]
        width = max((len(variant) for variant, _ in rows), default=0)
        for variant, change in rows:
            yield hanging(plain(f"  {variant:<{width}} "), change)
        for why in dict.fromkeys(why for form in own for why in form.not_tried):
            yield hanging(Text("  not tried", "dim"), plain(why, "dim"))
    yield Text()
    centres = [record for record in records if record.predicted]
    for sentence in (*lead_sentences(centres), *difference_sentences(centres)):
        yield hanging(Text("-"), plain(sentence))
    yield from _failures([record for record in every if record.status.failed])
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


def _side_by_side(records: Sequence[Record]) -> Iterator[RenderableType]:
    for found in side_by_side(records):
        yield Text()
        if found.compilers:
            yield plain(title_of(found), "bold")
        yield from map(plain, filter(None, [" ".join(answer(found))]))
        table = table_of("", *(each.backend for each in found.sides))
        for row in answer_rows(found):
            table.add_row(*map(plain, row))
        yield from (table, plain(answer_legend(found), "dim"), Text())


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


def _changes(form: Form) -> Iterator[Text]:
    for each in form.breaks:
        where = f" {_STAGES.get(each.stage, each.stage)}, {'; '.join(each.where)}: {each.reason}"
        yield Text.assemble(graded(each.grade), plain(where))
    for loop in form.unrolling:
        factor = span((loop.least, loop.most), str)
        yield plain(f"unrolled {factor} times {_STAGES[loop.stage]}, {'; '.join(loop.where)}")
