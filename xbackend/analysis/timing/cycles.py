"""The cycles that one warp needs for a trip of a loop, from its SASS alone."""

from collections.abc import Iterator, Mapping, Sequence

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
from xbackend.isa.instruction import Family, Instruction, Space, Transfer
from xbackend.isa.sass.control import decode_control
from xbackend.isa.sass.costs import least_interval, least_latency, use_of
from xbackend.isa.sass.products import commits_products, groups_left_running, is_asynchronous, product_cycles
from xbackend.model.arch import arch_number
from xbackend.model.code.calibration import Calibration, Cost
from xbackend.model.code.shape import Pattern, Prediction
from xbackend.model.code.verdict import site_of
from xbackend.model.launch import cdiv

_CRITICAL_SITES, _SATURATED = 4, 0.75
# Before this architecture, a warp could issue two instructions in a cycle.
_FIRST_SINGLE_ISSUE = 70
_FAR_SPACES = (Space.GLOBAL, Space.GENERIC, Space.LOCAL)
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


def predict(code: Code, loop: NaturalLoop, calibration: Calibration | None) -> Prediction | None:
    if code.is_ptx:
        return None
    positions = always_run(code, loop)
    body = code.at(positions)
    if any(each.control is None for each in body):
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
    is_saturated = sum(step.product for step in steps) >= _SATURATED * trip.cycles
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
    if 2 * sum(each.op.opcode == "FFMA" for each in body) < len(body):
        return 0.0
    return float(steady_trip(steps, calibration).parts[BANKS])


def least_trip(
    steps: Sequence[WarpStep], body: Sequence[Instruction], calibration: Calibration | None
) -> Trip:
    """A trip that the hardware cannot beat: its stall counts, its units' peak rates and least latencies.

    A fitted cost can be too high, so it only ever lowers one of these.
    """
    fitted, costs = calibration.costs if calibration else {}, {}
    for step, op in zip(steps, (each.op for each in body), strict=True):
        if step.kind and (cost := fitted.get(step.kind)):
            costs[step.kind] = Cost(
                min(cost.interval, least_interval(op)), min(cost.latency, least_latency(op))
            )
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

    `at_least` asks for a lower bound: guarded instructions do not run, and forward branches are not taken.
    """
    steps, arch = [], arch_number(code.function.arch)
    for position, following in zip(positions, [*positions[1:], None], strict=True):
        instruction, access = code.function.instructions[position], code.shared.get(position)
        op, use = instruction.op, use_of(instruction.op)
        kind = _cost_kind(instruction, access)
        if op.family is Family.LOAD and op.space in _FAR_SPACES:
            kind = _NEAREST_LOAD
        runs = not (op.never_runs or (at_least and op.guard))
        kind = kind if runs else None
        steps.append(
            WarpStep(
                address=instruction.address,
                control=decode_control(instruction.control or 0),
                kind=kind,
                unit=use.unit,
                queued=use.queued or is_asynchronous(op),
                reads=use.reads,
                defs=op.defs,
                conflicts=round(conflict_degree(access)) - 1
                if kind and access and access.pattern in KNOWN_OFFSETS
                else 0,
                is_branch=op.transfer is not Transfer.NEXT,
                jumps=following is None or (following != position + 1 and not at_least),
                uses=op.uses,
                product=product_cycles(op, arch) if runs and use.unit == "tensor" else 0,
                commits=runs and commits_products(op),
                groups_left=groups_left_running(op) if runs else None,
            )
        )
    return steps


def _cost_kind(instruction: Instruction, access: MemoryUse | None) -> str | None:
    """The instruction's key in a calibration. A wide broadcast load has its own, as it takes fewer passes."""
    kind = use_of(instruction.op).kind
    is_broadcast = access and access.pattern is Pattern.BROADCAST and kind in ("LDS.64", "LDS.128")
    return f"{kind} broadcast" if is_broadcast else kind


def _reasons_for_lower_bound(
    code: Code, loop: NaturalLoop, positions: Sequence[int], calibration: Calibration | None
) -> Iterator[str]:
    shared, arch = code.shared, code.function.arch
    everything = [code.ops[position] for position in code.flow.positions(loop.blocks)]
    if any(op.space in _FAR_SPACES for op in everything):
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
        if control.sets_scoreboard and _cost_kind(instruction, shared.get(position)) not in calibration.costs:
            yield f"its {op.mnemonic} is not calibrated"
    if any(shared[each].pattern in (Pattern.GATHER, Pattern.UNKNOWN) for each in positions if each in shared):
        yield "its shared addresses may conflict"
