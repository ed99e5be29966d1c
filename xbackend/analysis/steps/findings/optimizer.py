"""An optimizer that passes over the parameters once for each of its operations."""

import re
from collections.abc import Iterator, Sequence

from xbackend.analysis.steps.findings.base import StepFacts, grouped, time_of
from xbackend.analysis.steps.findings.gaps import excess_gaps
from xbackend.analysis.steps.kinds import FUSIBLE, Kind, stem_of
from xbackend.analysis.steps.pace import HostChange
from xbackend.analysis.steps.tensors import bytes_of, tensors_in
from xbackend.analysis.steps.timed_calls import TimedCall
from xbackend.analysis.steps.usual_times import usual_us
from xbackend.analysis.steps.work import CallWork
from xbackend.model.card import Card
from xbackend.model.steps.profile import StepFinding
from xbackend.model.steps.timeline import Call, Phase
from xbackend.model.words import count, time_text

# The optimizers that take `fused=True`, and how many tensors of a parameter's size that reads and writes.
_FUSED_PASSES = {"Adam": 7, "AdamW": 7, "SGD": 5, "Adagrad": 5}
_OTHER_PASSES = 7
# The tensors that one of an optimizer's operations reads and writes, on average.
_PASSES_OF_ONE = 2.6


def unfused_optimizer(facts: StepFacts) -> Iterator[StepFinding]:
    updates = (
        each
        for each in facts.unclaimed
        if each.call.phase is Phase.OPTIMIZER
        and not each.call.is_compiled
        and each.kind in {*FUSIBLE, Kind.FOREACH}
    )
    fused = {_optimizer_of(each.call) for each in facts.calls if each.kind is Kind.FUSED_OPTIMIZER}
    for name, own in grouped(updates, lambda each: _optimizer_of(each.call)).items():
        if name is None or name in fused or len(own) < 2:
            continue
        # Fewer launches also close the gaps between them.
        gaps = excess_gaps(facts.step)
        idle_us = sum(gaps[id(event)] for each in own[1:] for event in each.events)
        fused_us = _fused_us(own, _FUSED_PASSES.get(name, _OTHER_PASSES), facts.card)
        facts.claimed.update(own)
        launches = sum(len(each.events) for each in own)
        yield facts.finding(
            "unfused-optimizer",
            own,
            max(0.0, time_of(own) - fused_us) + (0.0 if facts.pace else idle_us),
            f"{name or 'the optimizer'} takes {time_text(time_of(own) + idle_us)} in "
            f"{count(len(own), 'operation')} and {launches:,} launches, and passes over the parameters "
            "again for each kind of operation",
            f"pass fused=True to {name or 'the optimizer'}"
            if name in ("", *_FUSED_PASSES)
            else "compile its step: torch.compile(optimizer.step)",
            host=HostChange(2 / len(own)),
        )


def _optimizer_of(call: Call | None) -> str | None:
    """Its class, or "" if that is not known. None within `zero_grad`."""
    while call:
        if found := re.match(r"Optimizer\.(step|zero_grad)#(\w*)", call.name):
            return found[2] if found[1] == "step" else None
        call = call.parent
    return ""


def _fused_us(own: Sequence[TimedCall], passes: int, card: Card | None) -> float:
    """Each kind of operation runs at least once on every parameter, so the least of them tells their size."""
    by_name = grouped(own, lambda each: stem_of(each.call.name)).values()
    sizes = [
        sum(sum(map(bytes_of, tensors_in((e.call.inputs or ())[:1]))) for e in calls) for calls in by_name
    ]
    # Step counters are tiny beside the parameters.
    large = [size for size in sizes if 100 * size > max(sizes)]
    if card and large:
        return usual_us(CallWork(Kind.FUSED_OPTIMIZER, passes * min(large), 0), card)
    operations = len(own) / min(map(len, by_name))
    return time_of(own) * min(1.0, passes / (_PASSES_OF_ONE * operations))
