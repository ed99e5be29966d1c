"""The cycles that one warp needs for a trip of a loop, from its SASS alone."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

from xbackend.analysis.addresses.banks import conflict_degree
from xbackend.analysis.addresses.memory import KNOWN_OFFSETS, MemoryUse
from xbackend.analysis.code import Code
from xbackend.analysis.flow.cfg import NaturalLoop
from xbackend.analysis.timing.warp import (
    BANKS,
    ISSUE,
    TENSOR_PIPE,
    TENSOR_RESULT,
    Trip,
    WarpStep,
    steady_trip,
)
from xbackend.isa.instruction import Family, Instruction, Operation, Space, Transfer
from xbackend.isa.sass.control import decode_control
from xbackend.isa.sass.costs import least_interval, least_latency, reads_of, use_of
from xbackend.isa.sass.products import commits_products, groups_left_running, is_asynchronous, product_cycles
from xbackend.model.arch import arch_number
from xbackend.model.code.calibration import Calibration, Cost
from xbackend.model.code.shape import Pattern, Prediction
from xbackend.model.code.verdict import site_of
from xbackend.model.launch import cdiv

_CRITICAL_SITES, _SATURATED = 4, 0.75
# Before this architecture, a warp could issue two instructions in a cycle.
_FIRST_SINGLE_ISSUE = 70
_FAR_SPACES = frozenset((Space.GLOBAL, Space.GENERIC, Space.LOCAL))
_WAITING_FAMILIES = (
    Family.SYNC,
    Family.FENCE,
    Family.ASYNC_COPY,
    Family.TEXTURE,
    Family.ATOMIC,
    Family.UNKNOWN,
)
# With one warp whose lanes stay together, these wait for nobody.
_CONVERGENCE = ("WARPSYNC", "BSSY", "BSYNC")
# The L1 cache is the same memory as shared memory, so no load is faster than a shared one.
_NEAREST_LOAD = "LDS.32"
# The units of products, and of the instructions that wait for them.
_PRODUCT_UNITS = ("tensor", "other")


def predict(code: Code, loop: NaturalLoop, calibration: Calibration | None) -> Prediction | None:
    if code.is_ptx:
        return None
    positions = always_run(code, loop)
    body = code.at(positions)
    if None in [each.control for each in body]:
        cycles = cdiv(len(body), 2 if 0 < arch_number(code.function.arch) < _FIRST_SINGLE_ISSUE else 1)
        return Prediction(cycles, "the listing has no control codes", ISSUE, {ISSUE: cycles})
    why_bound = next(_reasons_for_lower_bound(code, loop, positions, calibration), "")
    steps = steps_of(code, positions, at_least=bool(why_bound))
    if why_bound or calibration is None:
        trip = least_trip(steps, body, calibration)
    else:
        trip = steady_trip(steps, calibration)
    parts = {cause: float(cycles) for cause, cycles in trip.parts.most_common() if cycles}
    # What the warp does while the tensor core is nearly always busy is hidden behind it.
    is_saturated = sum([step.product for step in steps]) >= _SATURATED * trip.cycles
    limiter = TENSOR_PIPE if is_saturated else _limiter(parts)
    critical = [index for index, cycles in trip.blame.most_common() if cycles]
    if limiter in (TENSOR_PIPE, TENSOR_RESULT):
        # Each of many products causes only a short wait.
        products = [index for index, step in enumerate(steps) if step.product]
        critical = sorted(products, key=lambda index: -trip.blame[index]) or critical
    return Prediction(
        cycles=round(float(trip.cycles), 1),
        why_bound=why_bound,
        limiter=limiter,
        parts=parts,
        critical=tuple(site_of(body[index]) for index in critical[:_CRITICAL_SITES]),
        calibrated_on=calibration.gpu if calibration else "",
        bank_cycles=_bank_cycles(steps, body, calibration) if why_bound and calibration else 0.0,
    )


def _bank_cycles(steps: Sequence[WarpStep], body: Sequence[Instruction], calibration: Calibration) -> float:
    """A trip's waits for the register banks. Other warps cannot hide them, as they hide its other waits."""
    if 2 * [each.op.opcode for each in body].count("FFMA") < len(body):
        return 0.0
    for step, each in zip(steps, body, strict=True):
        step.reads = reads_of(each.op)
    return float(steady_trip(steps, calibration).parts[BANKS])


def least_trip(
    steps: Sequence[WarpStep], body: Sequence[Instruction], calibration: Calibration | None
) -> Trip:
    """A trip that the hardware cannot beat: its stall counts, its units' peak rates and least latencies.

    A fitted cost can be too high, so it only ever lowers one of these.
    """
    fitted, costs = calibration.costs if calibration else {}, {}
    examples = {step.kind: each.op for step, each in zip(steps, body, strict=True)}
    for kind, op in examples.items():
        if kind and (cost := fitted.get(kind)):
            costs[kind] = Cost(min(cost.interval, least_interval(op)), min(cost.latency, least_latency(op)))
    conflict = min(1, calibration.conflict) if calibration else 0
    return steady_trip(steps, Calibration(costs=costs, conflict=conflict), at_least=True)


def _limiter(parts: Mapping[str, float]) -> str:
    """The cause that limits the loop. A stall that costs nearly as much as issuing wins over issuing.

    That names a half-rate pipe, whose second cycle is only as long as the issue itself.
    """
    others = {cause: cycles for cause, cycles in parts.items() if cause != ISSUE}
    largest = max(others, key=others.__getitem__, default=ISSUE)
    return largest if others.get(largest, 0) >= 0.75 * parts[ISSUE] else ISSUE


def always_run(code: Code, loop: NaturalLoop) -> list[int]:
    """The instructions that every trip runs, with those of an inner loop once."""
    certain = code.flow.on_every_trip(loop)
    return code.flow.positions(block for block in loop.blocks if block in certain)


def steps_of(code: Code, positions: Sequence[int], at_least: bool) -> list[WarpStep]:
    """These instructions as steps for the simulated warp.

    `at_least` asks for a lower bound: guarded instructions do not run, forward branches are not taken, and
    no operand is read through the register banks.
    """
    steps, arch = [], arch_number(code.function.arch)
    instructions, shared, falls_through = code.function.instructions, code.shared, Transfer.NEXT
    for position, following in zip(positions, [*positions[1:], None], strict=True):
        instruction = instructions[position]
        op, bits = instruction.op, instruction.control
        use, runs = use_of(op), not (op.never_runs or (at_least and op.guard))
        is_branch = op.transfer is not falls_through
        jumps = following is None or (following != position + 1 and not at_least)
        step = WarpStep(
            instruction.address, decode_control(bits or 0), use.kind if runs else None, use.unit, use.queued,
            () if at_least else reads_of(op), op.defs, op.uses, is_branch, jumps,
        )  # fmt: skip
        steps.append(step)
        if op.space and runs:
            access = shared.get(position)
            is_far = op.family is Family.LOAD and op.space in _FAR_SPACES
            step.kind = _NEAREST_LOAD if is_far else _cost_kind(op, access)
            if step.kind and access and access.pattern in KNOWN_OFFSETS:
                step.conflicts = round(conflict_degree(access)) - 1
        elif use.unit in _PRODUCT_UNITS:
            step.queued = use.queued or is_asynchronous(op)
            if runs:
                step.product = product_cycles(op, arch) if use.unit == "tensor" else 0
                step.commits, step.groups_left = commits_products(op), groups_left_running(op)
    return steps


def _cost_kind(op: Operation, access: MemoryUse | None) -> str | None:
    """The instruction's key in a calibration. A wide broadcast load has its own, as it takes fewer passes."""
    kind = use_of(op).kind
    is_broadcast = access and access.pattern is Pattern.BROADCAST and kind in ("LDS.64", "LDS.128")
    return f"{kind} broadcast" if is_broadcast else kind


def _reasons_for_lower_bound(
    code: Code, loop: NaturalLoop, positions: Sequence[int], calibration: Calibration | None
) -> Iterator[str]:
    shared, arch = code.shared, code.function.arch
    everything = list(map(code.ops.__getitem__, code.flow.positions(loop.blocks)))
    if not _FAR_SPACES.isdisjoint(map(attrgetter("space"), everything)):
        yield "it uses global or local memory"
    if calibration is None:
        yield f"{arch} is not calibrated" if arch else "the listing states no architecture"
        return
    if len(loop.own_blocks) < len(loop.blocks):
        yield "it holds another loop"
    if len(everything) > len(positions) or any(op.transfer is Transfer.CALL for op in everything):
        yield "it branches or calls"
    if code.doubts or code.gaps:
        yield "some of its code could not be read"
    if len(positions) > calibration.longest_loop:
        yield "it is longer than any calibrated loop"
    for position in positions:
        instruction = code.function.instructions[position]
        op, control = instruction.op, decode_control(instruction.control or 0)
        if op.family in _WAITING_FAMILIES and op.opcode not in _CONVERGENCE:
            yield f"its {op.opcode} waits for something else than this warp"
        if is_asynchronous(op):
            yield f"its {op.opcode} waits for the other warps of its group"
        if control.sets_scoreboard and _cost_kind(op, shared.get(position)) not in calibration.costs:
            yield f"its {op.mnemonic} is not calibrated"
    if any(shared[each].pattern in (Pattern.GATHER, Pattern.UNKNOWN) for each in positions if each in shared):
        yield "its shared addresses may conflict"
