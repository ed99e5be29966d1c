"""Summarise a kernel's code as a Shape."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter, itemgetter

from xbackend.analysis.addresses.undecided import undecided
from xbackend.analysis.chains.recurrences import COPY, Recurrence, Region
from xbackend.analysis.code import Code
from xbackend.analysis.flow.cfg import NaturalLoop
from xbackend.analysis.timing.cycles import predict
from xbackend.isa.idioms import Idiom, idiom_of
from xbackend.isa.instruction import Family, Operation, Space
from xbackend.isa.sass.control import total_stall
from xbackend.isa.sass.pipes import pipe_of
from xbackend.isa.semantics import cache_hint
from xbackend.model.code.calibration import Calibration
from xbackend.model.code.shape import Access, Chain, IdiomUse, Loop, Pattern, Prediction, Shape
from xbackend.model.code.verdict import site_of

_PTX_ROUNDING = ("approx", "full", "rn", "rz", "rm", "rp")
_PATH_SITES, _BARRIERS = 6, 16

# One example of each distinct kind of operation, and how often that kind occurs.
Kinds = list[tuple[Operation, int]]


def shape_of(code: Code, calibration: Calibration | None = None) -> Shape:
    alike: defaultdict[tuple[str, str, Family], list[Operation]] = defaultdict(list)
    for op in code.ops:
        alike[op.mnemonic, op.name, op.family].append(op)
    kinds = [(ops[0], len(ops)) for ops in alike.values()]
    sources = Counter(map(attrgetter("source"), code.function.instructions))
    return Shape(
        language=code.function.language,
        instructions=len(code.ops),
        unparsed=len(code.function.unparsed),
        unknown_opcodes=_tally((op.opcode, count) for op, count in kinds if op.family is Family.UNKNOWN),
        families=_tally((str(op.family), count) for op, count in kinds),
        opcodes=_tally((op.opcode, count) for op, count in kinds),
        accesses=tuple(_accesses(code, kinds)),
        loops=tuple(
            _loop(code, loop, region, predict(code, loop, calibration))
            for region, loop in zip(code.loops, code.flow.loops, strict=False)
        ),
        math=tuple(sorted({form for op in _outside_subroutines(code, kinds) for form in _math_forms(op)})),
        warnings=(
            *code.doubts,
            *(f"the listing skips code after {code.place(each.address)}" for each in code.at(code.gaps[:1])),
        ),
        truncated=code.function.truncated,
        pipes={} if code.is_ptx else _tally((pipe_of(op.opcode), count) for op, count in kinds),
        source_lines={source: count for source, count in sources.most_common() if source},
        idioms=tuple(_idioms(kinds)),
        operations=_tally((op.name, count) for op, count in kinds),
        registers_written=sum(register.startswith("R") for register in code.definitions.written),
        barriers=_barriers(code),
        products=tuple(sorted({op.mnemonic for op, _ in kinds if op.family is Family.TENSOR})),
        undecided=tuple(undecided(code)),
    )


def _barriers(code: Code) -> int:
    """How many barriers the code uses: one more than the highest named, or all if a register names one."""
    ops = (code.ops[position] for position in code.positions(Family.SYNC))
    names = [op.sources[0] for op in ops if op.opcode == "BAR" and op.sources]
    return max(
        (int(name, 16) + 1 if re.fullmatch("0x[0-9a-f]", name) else _BARRIERS for name in names), default=0
    )


def _tally(counts: Iterable[tuple[str, int]]) -> dict[str, int]:
    total: defaultdict[str, int] = defaultdict(int)
    for name, count in counts:
        total[name] += count
    return dict(sorted(total.items(), key=itemgetter(1), reverse=True))


def _accesses(code: Code, kinds: Kinds) -> Iterator[Access]:
    studied = Counter((use.op.mnemonic, use.pattern, use.lane_stride) for use in code.memory)
    total: Counter[tuple[Family, Space, int, Pattern, int | None, str]] = Counter()
    for op, count in kinds:
        if op.space is not None:
            layouts = {key[1:]: number for key, number in studied.items() if key[0] == op.mnemonic}
            unknown = (Pattern.UNKNOWN, None)
            layouts[unknown] = layouts.get(unknown, 0) + count - sum(layouts.values())
            for (pattern, stride), number in layouts.items():
                total[op.family, op.space, op.bits, pattern, stride, cache_hint(op.modifiers)] += number
    for key, count in sorted((+total).items(), key=lambda item: (item[0][:3], -item[1])):
        kind, space, bits, pattern, stride, hint = key
        yield Access(kind, space, bits, count, pattern, stride, hint)


def _idioms(kinds: Kinds) -> Iterator[IdiomUse]:
    found: dict[Idiom, Kinds] = {}
    for op, count in kinds:
        if idiom := idiom_of(op.mnemonic):
            found.setdefault(idiom, []).append((op, count))
    for idiom, own in found.items():
        yield IdiomUse(
            idiom.meaning, idiom.ptx, idiom.sass, sum(count for _, count in own), own[0][0].text[:200]
        )


def _loop(code: Code, loop: NaturalLoop, region: Region, prediction: Prediction | None) -> Loop:
    graph = region.graph
    body = code.at(code.flow.positions(sorted(loop.blocks)))
    step = region.counter_step
    # Without an Intent the source's own step is unknown, so only a step that divides every chain counts.
    unroll = step if step and region.chains and all(len(c.links) % step == 0 for c in region.chains) else 1
    control = graph.instructions(region.control)
    sources = Counter(each.source for each in control if each.source)
    path = critical_path(region)
    loads = [op for op in graph.ops if op.space and op.space is Space.GLOBAL and op.family is Family.LOAD]
    return Loop(
        start=body[0].address,
        end=body[-1].address,
        instructions=len(body),
        nesting=region.nesting,
        counter_step=step,
        unroll=unroll,
        chains=tuple(_chain(region, chain, unroll, code.is_ptx) for chain in region.chains),
        control=len(control),
        clock_reads=[op.family for op in graph.ops].count(Family.CLOCK),
        other=len(set(map(graph.positions.__getitem__, region.besides(region.chains)))),
        loaded_bytes=sum([op.bits // 8 for op in loads]),
        source=sources.most_common(1)[0][0] if sources else None,
        critical_length=len(path),
        critical_path=tuple(site_of(graph.instruction(member)) for member in path[:_PATH_SITES]),
        stall_cycles=total_stall([each.control for each in body]),
        prediction=prediction,
    )


def critical_path(region: Region) -> list[int]:
    graph = region.graph
    lengths: list[int] = []
    for inputs in graph.inputs:
        longest = 0
        for each in inputs:
            if lengths[each] > longest:
                longest = lengths[each]
        lengths.append(longest + 1)
    path = [lengths.index(max(lengths))]
    while inputs := graph.inputs[path[-1]]:
        path.append(max(sorted(inputs), key=lengths.__getitem__) if len(inputs) > 1 else inputs[0])
    return path[::-1]


def _chain(region: Region, chain: Recurrence, unroll: int, is_ptx: bool) -> Chain:
    graph = region.graph
    opcodes = [graph.ops[link].opcode for link in chain.links]
    spelling = max(dict.fromkeys(opcodes), key=opcodes.count)
    return Chain(
        opcode=chain.operation if is_ptx else spelling,
        depth=len(chain.links) // unroll,
        links=len(chain.links),
        registers=() if is_ptx else tuple(accumulators(region, chain)),
        simple=chain.simple,
        mixed_with=tuple(
            sorted({graph.ops[member].name for member in chain.members} - {chain.operation, COPY})
        ),
    )


def accumulators(region: Region, chain: Recurrence) -> list[str]:
    """The registers that the chain's value lives in, in order of first use."""
    graph = region.graph
    return list(dict.fromkeys(register for member in chain.members for register in graph.defs[member][:1]))


def _outside_subroutines(code: Code, kinds: Kinds) -> Iterable[Operation]:
    """The kinds of operation that occur outside subroutines.

    The slow path of an exact division approximates and flushes, which says nothing about the math mode.
    """
    inside = Counter(code.ops[p].mnemonic for p in code.flow.positions(code.flow.subroutine_blocks))
    return (op for op, count in kinds if count > inside[op.mnemonic])


def _math_forms(op: Operation) -> Iterable[str]:
    if op.family not in (Family.FP32, Family.FP64, Family.FP16, Family.SPECIAL):
        return
    if op.opcode == "MUFU":
        yield op.mnemonic
    elif op.family is Family.SPECIAL or op.opcode == "div":
        yield ".".join((op.opcode, *(modifier for modifier in op.modifiers if modifier in _PTX_ROUNDING)))
    if op.name in ("FADD", "FMUL", "FFMA", "div") and ("FTZ" in op.modifiers or "ftz" in op.modifiers):
        yield "flush-to-zero"
