"""From a sweep's records to the forms that keep their shape. Nothing here knows a variant by its name."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from xbackend.analysis.grades.sweeps import Sweep
from xbackend.model.code.kernel import Kernel
from xbackend.model.code.shape import Shape
from xbackend.model.code.verdict import Grade, Verdict
from xbackend.model.frontend import in_column_order, is_frontend
from xbackend.model.runs.decision import Break, Choice, Correctness, Form, Unrolling
from xbackend.model.runs.key import CellKey
from xbackend.model.runs.ranking import predicted_fastest, predicted_ratio
from xbackend.model.runs.record import Outcome, Record, Status, environment_names


def forms_of(records: Sequence[Record]) -> list[Form]:
    """Each variant's form: by frontend, then in the order of the probe's variants."""
    groups: dict[tuple[str, str, str], list[Record]] = {}
    for record in records:
        if is_frontend(record.key.backend):
            groups.setdefault(_form_key(record.key), []).append(record)
    order = in_column_order(backend for backend, _, _ in groups)
    names = {backend: environment_names(records, backend) for backend in order}
    ordered = sorted(groups, key=lambda group: (order.index(group[0]), list(names[group[0]]).index(group[1])))
    return [_form(groups[group], names[group[0]][group[1]], records) for group in ordered]


def centres_and_rivals(keys: Sequence[CellKey]) -> list[CellKey]:
    """The cell whose time stands for each form, and the cells that it is ranked against."""
    groups: dict[tuple[str, str, str], list[CellKey]] = {}
    for key in (each for each in keys if is_frontend(each.backend)):
        groups.setdefault(_form_key(key), []).append(key)
    rivalries = {Sweep.of(own).centre.rivalry for own in groups.values()}
    return [key for key in keys if key.rivalry in rivalries and not key.changed_options]


def _form_key(key: CellKey) -> tuple[str, str, str]:
    return key.backend, key.environment, key.variant


def choices_of(forms: Sequence[Form]) -> list[Choice]:
    frontends: dict[tuple[str, str], list[Form]] = {}
    for form in forms:
        frontends.setdefault((form.backend, form.compilers), []).append(form)
    choices = []
    for (backend, compilers), own in frontends.items():
        plain = next((form.variant for form in own if form.holds_by_default), None)
        firm = next((form.variant for form in own if form.holds_everywhere), None)
        best = max(own, key=lambda form: form.keep_shape / (form.graded or 1))
        choices.append(
            Choice(backend, compilers, plain, firm, best.variant if best.keep_shape and not plain else None)
        )
    return choices


def _form(records: Sequence[Record], compilers: str, every: Sequence[Record]) -> Form:
    tried = [each for each in records if each.status is not Status.UNSUPPORTED]
    graded = [each for each in tried if each.grade]
    artifacts = [artifact for each in graded for artifact in each.artifacts]
    sweep = Sweep.of([each.key for each in records], {each.key.slug for each in records if not each.grade})
    by_slug = {each.key.slug: each for each in graded}
    ordered = [by_slug[key.slug] for key in sweep.in_order()]
    kept = {each.key.slug for each in graded if each.grade and each.grade.holds}
    registers = [each.resources.registers for each in artifacts if each.resources.registers]
    statuses = Counter(each.status for each in tried)
    counted = [statuses[each] for each in (Status.OK, Status.WRONG_RESULT, Status.COMPILED)]
    centre = by_slug.get(sweep.centre.slug)
    rivalry = sweep.centre.rivalry
    best = predicted_fastest(
        [each for each in every if each.key.rivalry == rivalry and is_frontend(each.key.backend)]
    )
    simulated = sum(bool(each.simulated and each.simulated.outcome is Outcome.VERIFIED) for each in tried)

    # A missing switch rules no form out, but an architecture that cannot run it does.
    plain = [each for each in records if not each.key.changed_options]

    def hold(cells: Sequence[Record]) -> bool:
        return bool(cells) and all(each.key.slug in kept and not each.status.failed for each in cells)

    return Form(
        backend=records[0].key.backend,
        variant=records[0].key.variant,
        compilers=compilers,
        correctness=Correctness(counted[0], counted[1], counted[2], len(tried) - sum(counted), simulated),
        graded=len(graded),
        keep_shape=len(kept),
        keep_dependencies=sum(each.grade not in (Grade.LOST, Grade.UNKNOWN) for each in graded),
        registers=(min(registers), max(registers)) if registers else None,
        spill_bytes=max((each.resources.spill_store_bytes or 0 for each in artifacts), default=0),
        sensitive_to=sweep.axes_that_change(kept),
        instructions_to_read=max((_instructions_to_read(each) for each in artifacts), default=0),
        loops_to_read=max((len(each.shape.loops) for each in artifacts), default=0),
        breaks=tuple(_breaks(ordered, sweep)),
        unrolling=tuple(_unrolling(ordered, sweep)),
        holds_by_default=hold(plain),
        holds_everywhere=hold([*plain, *tried]),
        not_tried=tuple(dict.fromkeys(each.cause for each in records if each.status is Status.UNSUPPORTED)),
        time_us=centre.timing.median_us if centre and centre.timing and centre.ranked else None,
        predicted=centre.predicted if centre and centre.ranked else None,
        predicted_relative_time=predicted_ratio(centre, best) if centre else None,
    )


def _instructions_to_read(kernel: Kernel) -> int:
    shape = kernel.shape
    if kernel.intent and not kernel.intent.loops:
        return shape.instructions
    outermost = min((loop.nesting for loop in shape.loops), default=0)
    return sum(loop.instructions for loop in shape.loops if loop.nesting == outermost) or shape.instructions


def _kind_of_break(verdict: Verdict) -> tuple[Grade, str | None, str]:
    """A key that is equal for like breaks: the reason without its counts and opcodes, which vary."""
    return verdict.grade, verdict.stage, re.sub(r"\d+|s\b", "", verdict.reason.partition(":")[0])


def _breaks(ordered: Sequence[Record], sweep: Sweep) -> Iterator[Break]:
    alike: dict[tuple[Grade, str | None, str], list[tuple[Record, Verdict]]] = {}
    for record in ordered:
        if (verdict := record.verdict) and not verdict.grade.holds:
            alike.setdefault(_kind_of_break(verdict), []).append((record, verdict))
    for same in alike.values():
        (first, verdict), marked = same[0], {record.key.slug for record, _ in same}
        yield Break(
            verdict.grade, verdict.stage, sweep.where(marked), str(first.key), verdict.reason, len(same)
        )


def _unrolling(ordered: Sequence[Record], sweep: Sweep) -> Iterator[Unrolling]:
    """The unrolling that each stage added to loops with chains. Elsewhere a step is no unroll factor."""
    factors: dict[str, dict[str, int]] = {"frontend": {}, "ptxas": {}}
    for record in ordered:
        artifact = record.artifacts[0]
        in_ptx, in_sass = _unroll(artifact.ptx_shape), _unroll(artifact.shape)
        for stage, factor in zip(factors, (in_ptx, in_sass // in_ptx), strict=True):
            if factor > 1:
                factors[stage][record.key.slug] = factor
    for stage, found in factors.items():
        if found:
            yield Unrolling(stage, min(found.values()), max(found.values()), sweep.where(found))


def _unroll(shape: Shape | None) -> int:
    loop = shape.main_loop if shape else None
    return loop.unroll if loop and loop.chains else 1
