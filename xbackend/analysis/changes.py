"""What matters about the difference between two kernels, and which of it is a regression."""

from collections import Counter
from collections.abc import Iterator, Mapping

from xbackend.analysis.code import Code
from xbackend.analysis.grade import grade
from xbackend.isa.instruction import Family, Space
from xbackend.isa.sass_opcodes import FAMILIES
from xbackend.model.arch import DEFAULT_TARGET
from xbackend.model.difference import Change
from xbackend.model.intent import Chains, Intent
from xbackend.model.occupancy import occupancy
from xbackend.model.ranking import ties
from xbackend.model.reading import KernelReading
from xbackend.model.record import Record, Status
from xbackend.model.shape import Loop, Shape, fuses_more
from xbackend.model.verdict import Verdict

# One warp for each scheduler, so that only registers and threads limit the blocks.
_SMALL_BLOCK = 128
_MIX_ENTRIES = 8
_MULTIPLY_ADDS = ("FFMA", "FMUL", "FADD", "DFMA", "DMUL", "DADD")


def kernel_changes(before: KernelReading, after: KernelReading) -> Iterator[Change]:
    a, b = before.shape, after.shape
    if a.warnings != b.warnings:
        yield Change(
            "warnings", _joined(a.warnings), _joined(b.warnings), bool(set(b.warnings) - set(a.warnings))
        )
    if before.verdict and after.verdict:
        yield from grade_change("grade", before.verdict, after.verdict)
    rules = [[hazard.rule for hazard in reading.hazards] for reading in (before, after)]
    if rules[0] != rules[1]:
        yield Change("hazards", _joined(rules[0]), _joined(rules[1]), bool(set(rules[1]) - set(rules[0])))
    loops = [tuple(map(_loop, shape.loops)) for shape in (a, b)]
    if loops[0] != loops[1]:
        yield Change("loops", _joined(loops[0], "; "), _joined(loops[1], "; "))
    yield from _mix(a.opcodes, b.opcodes)
    yield from _widths(a, b)
    yield from _resources(before, after)
    if a.math != b.math:
        yield Change("math mode", _joined(a.math), _joined(b.math))
    if fuses_more(a, b) or fuses_more(b, a):
        yield Change("contraction", _contraction(a), _contraction(b), fuses_more(a, b))


def grade_change(topic: str, before: Verdict, after: Verdict) -> Iterator[Change]:
    if before.grade is not after.grade:
        texts = [f"{verdict.grade}: {verdict.reason}" for verdict in (before, after)]
        yield Change(topic, texts[0], texts[1], after.grade.rank > before.grade.rank)


def inferred_change(before: Code, shape: Shape, after: Code) -> Iterator[Change]:
    """With no stated Intent, the chains that fill the first kernel's main loop stand for one."""
    loop = shape.main_loop
    kinds = Counter((chain.opcode, chain.depth) for chain in loop.chains) if loop else Counter()
    for (opcode, depth), count in kinds.most_common(1):
        if loop and opcode in FAMILIES:
            step = (loop.counter_step or 1) // loop.unroll
            intent = Intent(loops=(Chains(opcode, count, depth, step),))
            if (verdict := grade(before, intent)).grade.holds:
                yield from grade_change(f"grade as {intent}", verdict, grade(after, intent))


def record_changes(before: Record, after: Record) -> Iterator[Change]:
    if before.status is not after.status and not {before.status, after.status} <= {
        Status.OK,
        Status.COMPILED,
    }:
        texts = [
            f"{each.status}: {each.cause}" if each.cause else each.status.value for each in (before, after)
        ]
        yield Change("status", texts[0], texts[1], before.status in (Status.OK, Status.COMPILED))
    if not (before.timing and after.timing and before.device and after.device) or ties(
        before, after, interleaved=False
    ):
        return
    times = before.timing.median_us, after.timing.median_us
    conditions = [
        (
            each.device and each.device.name,
            each.timing and each.timing.method,
            each.key.probe,
            each.key.parameters,
        )
        for each in (before, after)
    ]
    if conditions[0] == conditions[1]:
        ratio = f" ({times[1] / times[0]:.2f}x)" if times[0] else ""
        yield Change("time", f"{times[0]:.2f} us", f"{times[1]:.2f} us{ratio}", times[1] > times[0])
    else:
        yield Change(
            "time, under other conditions",
            f"{times[0]:.2f} us on {before.device.name}",
            f"{times[1]:.2f} us on {after.device.name}",
        )


def _joined(items: tuple[str, ...] | list[str], separator: str = ", ") -> str:
    return separator.join(items) or "none"


def _loop(loop: Loop) -> str:
    chains = Counter(f"{chain.depth} {chain.opcode}" for chain in loop.chains)
    facts = [
        f"{loop.instructions} instructions",
        *(f"{count} x {chain}" for chain, count in sorted(chains.items())),
    ]
    return ", ".join(facts + [f"unrolled {loop.unroll}"] * (loop.unroll > 1))


def _mix(before: Mapping[str, int], after: Mapping[str, int]) -> Iterator[Change]:
    moved = {
        opcode: abs(after.get(opcode, 0) - before.get(opcode, 0))
        for opcode in sorted({*before, *after} - {"NOP"})
    }
    if opcodes := sorted(filter(moved.get, moved), key=lambda opcode: -moved[opcode])[:_MIX_ENTRIES]:
        texts = [", ".join(f"{mix.get(opcode, 0)} {opcode}" for opcode in opcodes) for mix in (before, after)]
        yield Change("mix", texts[0], texts[1])


def _widths(before: Shape, after: Shape) -> Iterator[Change]:
    for space in (Space.GLOBAL, Space.SHARED):
        for kind in (Family.LOAD, Family.STORE):
            widths = [
                sorted({a.bits for a in shape.accesses_of(space) if a.kind is kind})
                for shape in (before, after)
            ]
            if widths[0] != widths[1]:
                texts = [_joined([f"{bits}-bit" for bits in own]) for own in widths]
                is_narrower = 0 < after.widest(kind, space) < before.widest(kind, space)
                yield Change(f"{space} {kind} widths", texts[0], texts[1], is_narrower)


def _resources(before: KernelReading, after: KernelReading) -> Iterator[Change]:
    counts = [reading.resources.registers for reading in (before, after)]
    if counts[0] and counts[1]:
        if counts[0] != counts[1]:
            yield Change("registers", str(counts[0]), str(counts[1]), _warps(after) < _warps(before))
    elif (written := before.shape.registers_written) != after.shape.registers_written:
        yield Change("registers written", str(written), str(after.shape.registers_written))
    for name in ("shared_bytes", "stack_bytes", "spill_store_bytes"):
        a, b = getattr(before.resources, name), getattr(after.resources, name)
        if None not in (a, b) and a != b:
            yield Change(name.replace("_", " "), str(a), str(b), name == "spill_store_bytes" and b > a)


def _warps(reading: KernelReading) -> int:
    """How many warps a multiprocessor's registers hold."""
    fits = (
        occupancy(arch, _SMALL_BLOCK, reading.resources.registers, 0)
        for arch in (reading.arch, DEFAULT_TARGET)
    )
    return next((each.warps for each in fits if each), 0)


def _contraction(shape: Shape) -> str:
    return ", ".join(
        f"{shape.operations.get(name, 0)} {name}" for name in _MULTIPLY_ADDS if name in shape.operations
    )
