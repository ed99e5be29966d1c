"""Register definitions followed to their uses, through one trip of a loop or through straight code."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from xbackend.analysis.flow.cfg import ControlFlow
from xbackend.isa.instruction import Function, Instruction, Lane, Language, Operation

# Stands for the value that a register held when the region was entered.
_ENTRY = -1
# Thousands of branches that each may write one register would cost quadratic memory. So a read keeps only
# the latest writes: its share of all the edges, and never fewer than these.
_MOST_EDGES, _FEWEST_WRITES = 1 << 19, 16
# Up to so many instructions, listing their results is quicker than comparing all registers.
_SHORT_DETOUR = 48

# For each register, the node that wrote it, or the several that may have. Any other has its value of entry.
_Reaching = dict[str, int | frozenset[int]]
# For each register, the nodes that may need its value of entry.
_EntryUses = defaultdict[str, list[int]]
_IDLE = (Lane((), ()),)


@dataclass(frozen=True)
class Dependencies:
    """A graph whose nodes are numbers. Each is one value computed: an instruction, or a lane of a packed one.

    A library's loops have millions, so there is a list for each property, and no object for each node.
    """

    function: Function
    positions: list[int] = field(default_factory=list)
    ops: list[Operation] = field(default_factory=list)
    defs: list[tuple[str, ...]] = field(default_factory=list)
    # The nodes whose values each needs, each once: of the same trip, of the trip before, and both together.
    inputs: list[tuple[int, ...]] = field(default_factory=list)
    carried: dict[int, tuple[int, ...]] = field(default_factory=dict)
    sources: list[tuple[int, ...]] = field(default_factory=list)
    # The sources that it needs only because a predicated write may keep the old value.
    kept: dict[int, tuple[int, ...]] = field(default_factory=dict)

    @property
    def nodes(self) -> range:
        return range(len(self.positions))

    def instruction(self, node: int) -> Instruction:
        return self.function.instructions[self.positions[node]]

    def instructions(self, members: Iterable[int]) -> list[Instruction]:
        """These nodes' instructions in order, a packed one once."""
        positions = sorted(set(map(self.positions.__getitem__, members)))
        return list(map(self.function.instructions.__getitem__, positions))


def dependencies(
    function: Function, flow: ControlFlow, blocks: Sequence[int], latches: Sequence[int] = ()
) -> Dependencies:
    """The dependency graph of these blocks, which must be in reverse postorder.

    A value that reaches the end of a latch is carried to the next trip.
    """
    graph = Dependencies(function)
    entry_reads: _EntryUses = defaultdict(list)
    entry_keeps: _EntryUses = defaultdict(list)
    leaving: dict[int, _Reaching] = {}
    # How many nodes there are at the end of each block.
    ends: dict[int, int] = {}
    last_reader = {before: block for block in blocks for before in flow.predecessors[block]}
    most_writes = max(_FEWEST_WRITES, _MOST_EDGES // (sum(len(flow.blocks[each]) for each in blocks) or 1))
    # PTX has any number of registers, and a state at each branch would hold them all.
    has_states = function.language is Language.PTX and len(blocks) > 1
    last_need = _last_needs(function, flow, blocks) if has_states else None
    for number, block in enumerate(blocks):
        befores = [before for before in flow.predecessors[block] if before in leaving]
        if len(befores) == 1:
            reaching = leaving[befores[0]].copy()
        else:
            # The ways here differ only in what was written since they parted.
            parted = ends.get(flow.immediate_dominators[block], 0)
            changed = None
            if last_need is None and len(graph.defs) - parted < _SHORT_DETOUR:
                changed = set(chain.from_iterable(graph.defs[parted:]))
            reaching = _merge([leaving[before] for before in befores], most_writes, changed)
        for before in befores:
            if last_reader[before] == block and before not in latches:
                del leaving[before]
        reads, keeps = len(entry_reads), len(entry_keeps)
        _add_block(graph, flow.blocks[block], reaching, entry_reads, entry_keeps)
        if last_need is not None:
            # What a trip reads on entry, the trip before must still hold at its end.
            for found, earlier in ((entry_reads, reads), (entry_keeps, keeps)):
                last_need |= dict.fromkeys(islice(reversed(found), len(found) - earlier), len(blocks))
            reaching = {name: own for name, own in reaching.items() if last_need.get(name, 0) > number}
        ends[block] = len(graph.defs)
        if block in last_reader:
            leaving[block] = reaching

    graph.ops.extend(map(function.ops.__getitem__, graph.positions))
    graph.sources.extend(graph.inputs)
    at_end = _merge([leaving[latch] for latch in latches], most_writes)
    _carry(graph, at_end, entry_reads, only_kept=False)
    _carry(graph, at_end, entry_keeps, only_kept=True)
    return graph


def _add_block(
    graph: Dependencies,
    positions: range,
    reaching: _Reaching,
    entry_reads: _EntryUses,
    entry_keeps: _EntryUses,
) -> None:
    """Add a block's nodes and their uses of values of entry, and bring `reaching` to its end."""
    ops, nodes, number = graph.function.ops, graph.positions, len(graph.positions)
    for position in positions:
        op = ops[position]
        guard = op.guard
        lanes: tuple[Lane | Operation, ...] = _IDLE if op.never_runs else op.lanes or (op,)
        for lane in lanes:
            inputs: tuple[int, ...] = ()
            for register in (*lane.uses, guard) if guard else lane.uses:
                if (writers := reaching.get(register)) is None:
                    entry_reads[register].append(len(nodes))
                elif not isinstance(writers, int):
                    inputs = _joined(inputs, writers)
                    if _ENTRY in writers:
                        entry_reads[register].append(len(nodes))
                elif writers not in inputs:
                    inputs += (writers,)
            if guard and lane.defs:
                read = len(inputs)
                for register in lane.defs:
                    writers = reaching.get(register, _ENTRY)
                    inputs = _joined(inputs, writers)
                    if writers == _ENTRY if isinstance(writers, int) else _ENTRY in writers:
                        entry_keeps[register].append(len(nodes))
                graph.kept[len(nodes)] = inputs[read:]
            nodes.append(position)
            graph.defs.append(lane.defs)
            graph.inputs.append(inputs)
        for lane in lanes:
            for register in lane.defs:
                reaching[register] = number
            number += 1


def _carry(graph: Dependencies, at_end: _Reaching, uses: _EntryUses, only_kept: bool) -> None:
    """Join the uses of values of entry to the writes that reach the end of the trip before."""
    for register, nodes in uses.items():
        if (writers := at_end.get(register)) is None:
            continue
        for node in nodes:
            sources = _joined(graph.sources[node], writers)
            if only_kept:
                graph.kept[node] += sources[len(graph.sources[node]) :]
            graph.carried[node], graph.sources[node] = _joined(graph.carried.get(node, ()), writers), sources


def _joined(nodes: tuple[int, ...], writers: int | frozenset[int]) -> tuple[int, ...]:
    """These nodes, and after them the other writers."""
    if isinstance(writers, int):
        return nodes if writers == _ENTRY or writers in nodes else (*nodes, writers)
    return nodes + tuple(writers.difference(nodes, (_ENTRY,)))


def _last_needs(function: Function, flow: ControlFlow, blocks: Sequence[int]) -> dict[str, int]:
    """For each register, the index in `blocks` of the last one that reads it or may keep its value."""
    last, ops = {}, function.ops
    for number, block in enumerate(blocks):
        for position in flow.blocks[block]:
            op = ops[position]
            for lane in op.lanes or (op,):
                for register in (*lane.uses, op.guard, *lane.defs) if op.guard else lane.uses:
                    last[register] = number
    return last


def _merge(states: Sequence[_Reaching], most_writes: int, changed: set[str] | None = None) -> _Reaching:
    """The state where these meet. If given, `changed` holds every register in which they differ."""
    if not states:
        return {}
    merged = states[0].copy()
    for state in states[1:]:
        for register in dict(merged.items() ^ state.items()) if changed is None else changed:
            ours, theirs = merged.get(register, _ENTRY), state.get(register, _ENTRY)
            if ours != theirs:
                writes = frozenset((ours,)) if isinstance(ours, int) else ours
                writes |= {theirs} if isinstance(theirs, int) else theirs
                if len(writes) > most_writes:
                    writes = writes & {_ENTRY} | set(sorted(writes)[-most_writes:])
                merged[register] = writes
    return merged
