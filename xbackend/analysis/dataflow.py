"""Register definitions followed to their uses, through one trip of a loop or through straight code."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xbackend.analysis.cfg import ControlFlow
from xbackend.isa.instruction import Function, Instruction, Operation

# Stands for the value that a register held when the region was entered.
_ENTRY = -1
_ONLY_ENTRY = (_ENTRY,)

_Reaching = dict[str, tuple[int, ...]]


class Node(NamedTuple):
    """One value computed: an instruction, or one lane of a packed one."""

    position: int
    block: int
    instruction: Instruction
    defs: tuple[str, ...]
    # Nodes of the same trip, and of the trip before, whose values it needs.
    inputs: set[int]
    carried: set[int]
    # The ones among them that it needs only because a predicated write may keep the old value.
    kept: set[int]

    @property
    def op(self) -> Operation:
        return self.instruction.op

    @property
    def sources(self) -> set[int]:
        return self.inputs | self.carried


@dataclass(frozen=True)
class Dependencies:
    nodes: tuple[Node, ...]

    def instructions(self, members: Iterable[int]) -> list[Instruction]:
        """These nodes' instructions in order, a packed one once."""
        by_position = {self.nodes[member].position: self.nodes[member].instruction for member in members}
        return [by_position[position] for position in sorted(by_position)]


def dependencies(
    function: Function, flow: ControlFlow, blocks: Sequence[int], latches: Sequence[int] = ()
) -> Dependencies:
    """`blocks` are in reverse postorder. What reaches the end of a latch is carried to the next trip."""
    nodes: list[Node] = []
    entry_reads: list[tuple[Node, str, bool]] = []
    leaving: dict[int, _Reaching] = {}
    for block in blocks:
        reaching = _merge([leaving[before] for before in flow.predecessors[block] if before in leaving])
        for position in flow.blocks[block]:
            instruction = function.instructions[position]
            op = instruction.op
            first = len(nodes)
            for lane in op.lanes or (op,):
                node = Node(
                    position, block, instruction, () if op.never_runs else lane.defs, set(), set(), set()
                )
                nodes.append(node)
                if op.never_runs:
                    continue
                for register in (*lane.uses, op.guard) if op.guard else lane.uses:
                    definitions = reaching.get(register, _ONLY_ENTRY)
                    node.inputs.update(definitions)
                    if _ENTRY in definitions:
                        entry_reads.append((node, register, False))
                for register in lane.defs if op.guard else ():
                    definitions = reaching.get(register, _ONLY_ENTRY)
                    node.kept.update(set(definitions) - node.inputs - {_ENTRY})
                    node.inputs.update(definitions)
                    if _ENTRY in definitions:
                        entry_reads.append((node, register, True))
                node.inputs.discard(_ENTRY)
            for number in range(first, len(nodes)):
                for register in nodes[number].defs:
                    reaching[register] = (number,)
        leaving[block] = reaching

    at_end = _merge([leaving[latch] for latch in latches])
    for node, register, only_kept in entry_reads:
        carried = set(at_end.get(register, ())) - {_ENTRY}
        if only_kept:
            node.kept.update(carried - node.carried)
        node.carried.update(carried)
    return Dependencies(tuple(nodes))


def _merge(states: Sequence[_Reaching]) -> _Reaching:
    if not states:
        return {}
    merged = dict(states[0])
    for state in states[1:]:
        for register in {register for register, _ in merged.items() ^ state.items()}:
            merged[register] = tuple({*merged.get(register, _ONLY_ENTRY), *state.get(register, _ONLY_ENTRY)})
    return merged
