"""Grade one region of code against the intended chains."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

from xbackend.analysis.chains.recurrences import COPY, Recurrence, Region
from xbackend.analysis.chains.strays import link_cycles, stray_cycles
from xbackend.analysis.shape import accumulators
from xbackend.isa.instruction import Family, Transfer
from xbackend.model.code.intent import Chains
from xbackend.model.code.verdict import Evidence, Grade, cite
from xbackend.model.words import count

_LINKS_FOR_EACH_STRAY = 16


def intended_chains(region: Region, wanted: Chains) -> list[Recurrence]:
    """The recurrences that hold the wanted operation, with just those as their links."""
    graph = region.graph
    found = []
    for chain in region.chains:
        if links := tuple(m for m in chain.members if graph.ops[m].name == wanted.operation):
            found.append(Recurrence(chain.members, wanted.operation, links, chain.simple))
    return found


def trips_in(region: Region, wanted: Chains) -> Fraction:
    """How many source trips one pass through the region stands for."""
    if not region.nesting:
        return Fraction(wanted.trips or 1)
    return Fraction(region.counter_step or wanted.step, wanted.step)


def grade_region(region: Region, wanted: Chains, is_ptx: bool) -> list[Evidence]:
    if unreadable := list(_unreadable(region)):
        return unreadable
    chains = intended_chains(region, wanted)
    if lost := list(_losses(region, chains, wanted)):
        return lost
    changes = [*_transformations(region, chains, is_ptx), *(() if is_ptx else _hops(region, chains))]
    whole = f"{count(wanted.count, 'chain')} of {wanted.depth} {wanted.opcode}"
    if changes:
        return changes
    first_links = (chain.links[0] for chain in chains)
    home = "" if is_ptx else f", {'each ' if wanted.count > 1 else ''}in one register"
    return [_evidence(Grade.STABLE, f"{whole}, whole{home}", region, first_links)]


def _evidence(grade: Grade, reason: str, region: Region, members: Iterable[int]) -> Evidence:
    return Evidence(grade, reason, cite(region.graph.instructions(members)))


def _opcode_counts(region: Region, members: Iterable[int]) -> str:
    tally = Counter(instruction.op.opcode for instruction in region.graph.instructions(members))
    return ", ".join(f"{number} {opcode}" for opcode, number in tally.most_common(4))


def _unreadable(region: Region) -> Iterator[Evidence]:
    ops = {member: region.graph.ops[member] for member in region.members}
    if unknown := [member for member, op in ops.items() if op.family is Family.UNKNOWN]:
        yield _evidence(Grade.UNKNOWN, f"unknown opcodes: {_opcode_counts(region, unknown)}", region, unknown)
    hidden = [
        member
        for member, op in ops.items()
        if op.transfer in (Transfer.CALL, Transfer.INDIRECT) and member not in region.control
    ]
    if hidden:
        yield _evidence(Grade.UNKNOWN, "a call or an indirect branch hides part of the loop", region, hidden)


def _losses(region: Region, chains: Sequence[Recurrence], wanted: Chains) -> Iterator[Evidence]:
    graph = region.graph
    if not chains:
        strays = [member for member in region.members if graph.ops[member].name == wanted.operation]
        others = [m for chain in region.chains for m in chain.members if graph.ops[m].name != COPY]
        if strays:
            reason = (
                f"the loop has {len(strays)} {wanted.opcode}, but no chain of them runs from trip to trip"
            )
        elif others:
            reason = f"the loop carries {_opcode_counts(region, others)} instead of {wanted.opcode}"
        else:
            reason = f"the loop has no {wanted.opcode}: it was folded or hoisted"
        yield _evidence(Grade.LOST, reason, region, strays or others or region.members)
        return
    members = [member for chain in chains for member in chain.members]
    foreign = [
        m for m in members if graph.ops[m].name not in (wanted.operation, COPY) and not graph.ops[m].guard
    ]
    if foreign:
        yield _evidence(
            Grade.LOST,
            f"another operation lies on the chain: {_opcode_counts(region, foreign)}",
            region,
            foreign,
        )
    if joins := [*_joins(region, chains), *_crossings(region, chains)]:
        yield _evidence(Grade.LOST, "chains are merged, split or reassociated", region, joins)
    if len(chains) != wanted.count:
        reason = f"{count(len(chains), 'chain')} of {wanted.opcode} where {wanted.count} meant"
        yield _evidence(Grade.LOST, reason, region, (chain.links[0] for chain in chains))
    trips = trips_in(region, wanted)
    if wrong := [chain for chain in chains if len(chain.links) != wanted.depth * trips]:
        links = len(wrong[0].links)
        unrolled = f" ({links} links for {trips} trips)" if trips != 1 else ""
        reason = f"{float(links / trips):g} links a trip where {wanted.depth} meant{unrolled}"
        yield _evidence(Grade.LOST, reason, region, wrong[0].links)


def _joins(region: Region, chains: Sequence[Recurrence]) -> Iterator[int]:
    """The members at which a chain forks or merges."""
    for chain in chains:
        if not chain.simple:
            members = set(chain.members)
            joins = [m for m in chain.members if len(members.intersection(region.graph.sources[m])) > 1]
            yield from joins or chain.members


def _crossings(region: Region, chains: Sequence[Recurrence]) -> Iterator[int]:
    """Members that need, however indirectly, a value of another chain or an older one of their own."""
    graph = region.graph
    on_chain = {member for chain in chains for member in chain.members}
    tainted = set(on_chain)
    size = 0
    while size != len(tainted):
        size = len(tainted)
        tainted.update(m for m in region.members if not tainted.isdisjoint(graph.sources[m]))
    for member in on_chain:
        if len(tainted.intersection(graph.sources[member])) > 1:
            yield member


def _transformations(region: Region, chains: Sequence[Recurrence], is_ptx: bool) -> Iterator[Evidence]:
    graph = region.graph
    links = [link for chain in chains for link in chain.links]
    if packed := [link for link in links if graph.ops[link].lanes]:
        yield _evidence(
            Grade.TRANSFORMED, f"links are packed in pairs: {_opcode_counts(region, packed)}", region, packed
        )
    if uniform := [link for link in links if graph.ops[link].uniform]:
        reason = f"links moved to the uniform datapath: {_opcode_counts(region, uniform)}"
        yield _evidence(Grade.TRANSFORMED, reason, region, uniform)
    if guarded := [member for chain in chains for member in chain.members if graph.ops[member].guard]:
        reason = f"{count(len(guarded), 'predicated write')} to the accumulator"
        yield _evidence(Grade.TRANSFORMED, reason, region, guarded)
    # A copy in PTX only names a value; whether it costs an instruction is for ptxas to decide.
    others = [m for m in region.besides(chains) if not (is_ptx and graph.ops[m].name == COPY)]
    strays = len(region.graph.instructions(others))
    if strays * _LINKS_FOR_EACH_STRAY > len(links):
        only_moves = all(graph.ops[member].name == COPY for member in others)
        kind = "operand set-up or copy instruction" if only_moves else "other instruction"
        reason = f"{count(strays, kind)} for {len(links)} links: {_opcode_counts(region, others)}"
        yield _evidence(Grade.TRANSFORMED, reason, region, others)
    elif not is_ptx:
        yield from _costly_strays(region, chains, others)


def _costly_strays(region: Region, chains: Sequence[Recurrence], others: list[int]) -> Iterator[Evidence]:
    """Evidence of a few other instructions that cost many cycles, because the loop waits for them."""
    graph = region.graph
    operands = {source for chain in chains for link in chain.links for source in graph.sources[link]}
    # One load may fetch a link's operand together with the loop's bound.
    strays = others + [m for m in sorted(region.control & operands) if graph.ops[m].family is Family.LOAD]
    added, own = stray_cycles(region, strays), link_cycles(chains)
    if added * _LINKS_FOR_EACH_STRAY > own:
        opcodes = _opcode_counts(region, strays)
        reason = f"the loop waits for {opcodes}: about {added} cycles beside the links' {own}"
        yield _evidence(Grade.TRANSFORMED, reason, region, strays)


def _hops(region: Region, chains: Sequence[Recurrence]) -> Iterator[Evidence]:
    """Evidence of accumulators that move between registers within a trip."""
    graph = region.graph
    hopping = [chain for chain in chains if len(accumulators(region, chain)) > 1]
    if hopping:
        registers = accumulators(region, hopping[0])
        path = ", ".join(registers[:6]) + (", ..." if len(registers) > 6 else "")
        subject = (
            "the accumulator hops"
            if len(chains) == 1
            else f"{len(hopping)} of {len(chains)} accumulators hop"
        )
        members = hopping[0].members
        moves = [
            b for a, b in zip(members[-1:] + members, members, strict=False) if graph.defs[a] != graph.defs[b]
        ]
        yield _evidence(Grade.LOCALLY_STABLE, f"{subject} between registers ({path})", region, moves)
