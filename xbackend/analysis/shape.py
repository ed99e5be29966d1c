"""From studied code to its Shape."""

from collections import Counter
from collections.abc import Iterable

from xbackend.analysis.code import Code
from xbackend.analysis.recurrences import COPY, Recurrence, Region
from xbackend.isa.instruction import Family, Operation, Space
from xbackend.model.shape import Access, Chain, Loop, Shape

_PTX_ROUNDING = ("approx", "full", "rn", "rz", "rm", "rp")


def shape_of(code: Code) -> Shape:
    ops = [instruction.op for instruction in code.function.instructions]
    accesses = Counter((op.family, op.space, op.bits) for op in ops if op.space is not None)
    return Shape(
        language=code.function.language,
        instructions=len(ops),
        unparsed=len(code.function.unparsed),
        unknown_opcodes=_tally(op.opcode for op in ops if op.family is Family.UNKNOWN),
        families=_tally(op.family.value for op in ops),
        opcodes=_tally(op.opcode for op in ops),
        accesses=tuple(Access(*kind, count) for kind, count in sorted(accesses.items())),
        loops=tuple(_loop(region, code.is_ptx) for region in code.loops),
        math=tuple(sorted({form for op in ops for form in _math_forms(op)})),
        warnings=code.doubts,
    )


def _tally(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(names).most_common())


def _loop(region: Region, is_ptx: bool) -> Loop:
    graph = region.graph
    body = graph.instructions(region.members)
    step = region.counter_step
    # Without an Intent the source's own step is unknown, so only a step that divides every chain counts.
    unroll = step if step and region.chains and all(len(c.links) % step == 0 for c in region.chains) else 1
    sources = Counter(
        instruction.source for instruction in graph.instructions(region.control) if instruction.source
    )
    return Loop(
        start=body[0].address,
        end=body[-1].address,
        instructions=len(body),
        nesting=region.nesting,
        counter_step=step,
        unroll=unroll,
        chains=tuple(_chain(region, chain, unroll, is_ptx) for chain in region.chains),
        control=len(graph.instructions(region.control)),
        clock_reads=sum(instruction.op.family is Family.CLOCK for instruction in body),
        other=len(graph.instructions(region.besides(region.chains))),
        loaded_bytes=sum(
            each.op.bits // 8
            for each in body
            if (each.op.family, each.op.space) == (Family.LOAD, Space.GLOBAL)
        ),
        source=sources.most_common(1)[0][0] if sources else None,
    )


def _chain(region: Region, chain: Recurrence, unroll: int, is_ptx: bool) -> Chain:
    nodes = region.graph.nodes
    spelling = Counter(nodes[link].op.opcode for link in chain.links).most_common(1)[0][0]
    return Chain(
        opcode=chain.operation if is_ptx else spelling,
        depth=len(chain.links) // unroll,
        links=len(chain.links),
        registers=() if is_ptx else tuple(accumulators(region, chain)),
        simple=chain.simple,
        mixed_with=tuple(
            sorted({nodes[member].op.name for member in chain.members} - {chain.operation, COPY})
        ),
    )


def accumulators(region: Region, chain: Recurrence) -> list[str]:
    """The registers that the chain's value lives in, in order of first use."""
    nodes = region.graph.nodes
    return list(dict.fromkeys(register for member in chain.members for register in nodes[member].defs[:1]))


def _math_forms(op: Operation) -> Iterable[str]:
    if op.family not in (Family.FP32, Family.FP64, Family.FP16, Family.SPECIAL):
        return
    if op.opcode == "MUFU":
        yield op.mnemonic
    elif op.family is Family.SPECIAL or op.opcode == "div":
        yield ".".join((op.opcode, *(modifier for modifier in op.modifiers if modifier in _PTX_ROUNDING)))
    if op.name in ("FADD", "FMUL", "FFMA", "div") and ("FTZ" in op.modifiers or "ftz" in op.modifiers):
        yield "flush-to-zero"
