"""Runs of memory-bound operations that one kernel could do."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import groupby

from xbackend.analysis.steps.findings.base import (
    StepFacts,
    caller_around,
    grouped,
    main_caller,
    time_of,
)
from xbackend.analysis.steps.findings.classes import GENERATED_PACE, instance_of, other_savings
from xbackend.analysis.steps.kinds import FUSIBLE, Kind, stem_of
from xbackend.analysis.steps.pace import HostChange
from xbackend.analysis.steps.places import common_modules
from xbackend.analysis.steps.tensors import bytes_of, results_of, tensors_in
from xbackend.analysis.steps.timed_calls import TimedCall
from xbackend.analysis.steps.usual_times import streaming_us
from xbackend.model.steps.profile import StepFinding
from xbackend.model.steps.timeline import Phase, TensorFacts
from xbackend.model.words import count, time_text

Run = list[TimedCall]
# Each run, with what fusing it saves.
_PricedRuns = Sequence[tuple[Run, float]]

# So many calls in one module or function are a run of their own, whatever comes before and after.
_OWN_RUN = 3
# Nearly every model has a few such runs, which are not worth a compiler.
_LEAST_SHARE = 0.01
_NAMES_SHOWN, _MENTIONED_SHARE = 6, 0.1
# Entering a compiled graph, with its guards and wrappers, takes the host as long as this many launches.
_LAUNCHES_A_GRAPH = 10
# Without shapes, the tensors that a call reads and writes on average, and those of a fused kernel.
_PASSES_OF_ONE, _FUSED_PASSES = 2.4, 3.0


def unfused_runs(facts: StepFacts) -> Iterator[StepFinding]:
    readers: dict[int, list[TimedCall]] = defaultdict(list)
    for each in facts.calls:
        for storage in {tensor.storage for tensor in _inputs(each) if tensor.storage is not None}:
            readers[storage].append(each)
    savings = [(run, time_of(run) - _fused_us(run, readers, facts)) for run in _runs(facts)]
    worthwhile = (pair for pair in savings if pair[1] > 0)
    least_us = _LEAST_SHARE * time_of(facts.calls)
    owned = grouped(worthwhile, lambda pair: _owner(pair[0]))
    for owner, pairs in owned.items():
        if sum(saving for _, saving in pairs) >= least_us:
            facts.claimed.update(each for run, _ in pairs for each in run)
            others = (pair for other, own in owned.items() if other != owner for pair in own)
            yield _finding(owner, pairs, [pair for pair in others if instance_of(pair[0][0], owner)], facts)


def _finding(owner: str, pairs: _PricedRuns, nested: _PricedRuns, facts: StepFacts) -> StepFinding:
    """Compiling a class also changes the other work in it, which is a part of the price.

    If the runs in its submodules save more than its own, or it is the whole model, then it is not named.
    """
    runs, saves_us = [run for run, _ in pairs], sum(saving for _, saving in pairs)
    own = [each for run in runs for each in run]
    example = max(runs, key=lambda run: (run[0].call.phase is Phase.FORWARD, time_of(run)))
    names = list(dict.fromkeys(stem_of(each.call.name).strip("_") for each in example))
    listed = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
    message = (
        f"{time_text(time_of(own))} go to {len(own):,} memory-bound operations in "
        f"{count(len(runs), 'run')} ({listed}), which pass their results through memory"
    )
    nested_us, is_model = sum(saving for _, saving in nested), len(instance_of(own[0], owner)) == 1
    if nested_us > saves_us or (is_model and nested):
        owner = ""
    layers, graphs = len({instance_of(each, owner) for each in own} - {()}), len(runs)
    if layers and not is_model:
        runs += [run for run, _ in nested]
        own = [each for run in runs for each in run]
        others = other_savings(owner, set(own), facts)
        more_us, graphs = nested_us + sum(others.values()), layers * len({each.call.phase for each in own})
        if more_us > _MENTIONED_SHARE * saves_us:
            message += f". Of the saving, ~{time_text(more_us)} are other work inside {owner}"
        saves_us, runs, own = saves_us + more_us, [*runs, *([each] for each in others)], [*own, *others]
    target = f"{owner} (all {layers:,})" if layers > 1 else owner or "a function of just these operations"
    return facts.finding(
        "unfused",
        own,
        saves_us,
        message,
        f"apply torch.compile to {target}, or call one fused operation for them",
        at=caller_around(example),
        host=HostChange(len(runs) / len(own), _LAUNCHES_A_GRAPH * graphs),
    )


def _owner(run: Run) -> str:
    """The class or function whose compiling would fuse the run."""
    callers = [each.call.caller for each in run]
    modules, caller = common_modules(callers), main_caller(run)
    is_one_function = (
        len({(each.function, each.modules) for each in callers}) == 1 and not caller.library_source
    )
    if is_one_function and caller.function not in ("", "forward", "<module>"):
        return f"{caller.function}()"
    return modules[-1].class_name if modules else ""


def _runs(facts: StepFacts) -> Iterator[Run]:
    def stretch_of(each: TimedCall) -> Phase | None:
        is_free = each.kind in FUSIBLE and not each.call.is_compiled and each not in facts.claimed
        # Autograd adds each gradient to the parameter's outside any compiled graph.
        is_free &= not (each.call.parent and each.call.parent.name.endswith("AccumulateGrad"))
        return each.call.phase if is_free and each.call.phase is not Phase.OPTIMIZER else None

    for phase, stretch in groupby(facts.calls, stretch_of):
        for part in _by_owner(list(stretch)) if phase else ():
            for run in _connected(part):
                if sum(each.kind not in (Kind.COPY, Kind.FILL) for each in run) > 1:
                    yield run


def _by_owner(stretch: Run) -> Iterator[Run]:
    """Long parts within one module or function, and what lies between those."""
    between: Run = []
    for _, calls in groupby(stretch, lambda each: (each.call.caller.modules, each.call.caller.function)):
        own = list(calls)
        if sum(each.kind is not Kind.COPY for each in own) < _OWN_RUN:
            between += own
        else:
            yield from (between, own)
            between = []
    yield between


def _inputs(each: TimedCall) -> list[TensorFacts]:
    given = tensors_in(each.call.inputs)
    if each.kind is Kind.FILL or (each.kind is Kind.PICKING_LOSS and each.call.name.endswith("_backward")):
        return []
    return given[1:] if stem_of(each.call.name) == "copy" else given


def _identity(tensor: TensorFacts) -> Hashable:
    """Its storage. In a trace, tensors of one size and type are taken for the same."""
    return (tensor.dtype, tensor.elements) if tensor.storage is None else tensor.storage


def _connected(part: Run) -> list[Run]:
    """The sets of calls that share tensors. Calls without shapes are all taken to."""
    run_of: dict[Hashable, Run] = {}
    runs: dict[int, Run] = {}
    # Where a run was merged into another.
    merged: dict[int, Run] = {}
    for each in part:
        tensors = [*_inputs(each), *(results_of(each.call) or ())]
        keys = [_identity(tensor) for tensor in tensors if tensor.elements > 1] if tensors else [None]
        joined: dict[int, Run] = {}
        for known in (run_of[key] for key in keys if key in run_of):
            while id(known) in merged:
                known = merged[id(known)]
            joined[id(known)] = known
        run, *others = joined.values() or [[]]
        for other in others:
            run += other
            merged[id(other)] = run
        runs[id(run)] = run
        run.append(each)
        run_of |= dict.fromkeys(keys, run)
    order = {each: position for position, each in enumerate(part)}
    return [sorted(run, key=order.__getitem__) for key, run in runs.items() if key not in merged]


def _fused_us(run: Run, readers: Mapping[int, Sequence[TimedCall]], facts: StepFacts) -> float:
    works = [each.work for each in run if each.work]
    if not works:
        return time_of(run) * _FUSED_PASSES / (_PASSES_OF_ONE * len(run))
    is_known = any(each.call.outputs for each in run)
    size = _needed_bytes(run, readers) if is_known else _guessed_bytes(run)
    # A batch's statistics need a pass of their own.
    size += sum(each.read_bytes for each in works if each.kind is Kind.BATCH_NORM)
    unknown_us = time_of(each for each in run if not each.work)
    if facts.card:
        return unknown_us + streaming_us(size, facts.card, GENERATED_PACE)
    return unknown_us + (time_of(run) - unknown_us) * size / sum(each.bytes for each in works)


def _needed_bytes(run: Run, readers: Mapping[int, Sequence[TimedCall]]) -> int:
    """What the run reads from outside, and what others read of its results.

    A compiler works out again what only the backward pass of these same operations needs.
    """
    inside, phase = set(run), run[0].call.phase
    read: dict[Hashable, int] = {}
    made: dict[int, int] = {}
    for each in run:
        read |= {(t.storage, t.shape): bytes_of(t) for t in _inputs(each) if t.storage not in made}
        made |= {t.storage: bytes_of(t) for t in results_of(each.call) or () if t.storage is not None}

    def is_needed(storage: int) -> bool:
        users = readers.get(storage, ())
        outside = (each for each in users if each not in inside)
        return not users or any(each.call.phase is phase or each.kind not in FUSIBLE for each in outside)

    last = {tensor.storage for tensor in results_of(run[-1].call) or ()}
    return sum(read.values()) + sum(size for key, size in made.items() if key in last or is_needed(key))


def _guessed_bytes(run: Run) -> int:
    """The same for a trace: an input of the size and type of an earlier result is taken to be that."""
    outside: Counter[Hashable] = Counter()
    made: Counter[Hashable] = Counter()
    unread: set[Hashable] = set()
    sizes: dict[Hashable, int] = {}
    for each in run:
        given, results = _inputs(each), results_of(each.call) or ()
        sizes |= {_identity(tensor): bytes_of(tensor) for tensor in (*given, *results)}
        for key, number in Counter(map(_identity, given)).items():
            outside[key] = max(outside[key], number - made[key])
            unread.discard(key)
        made.update(map(_identity, results))
        unread.update(map(_identity, results))
    return sum(sizes[key] * number for key, number in outside.items()) + sum(sizes[key] for key in unread)
