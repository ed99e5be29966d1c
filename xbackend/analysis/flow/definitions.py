"""Which instructions may have written the value that an instruction reads, anywhere in a function.

Answers are worked out on demand, since most registers are never asked about.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from xbackend.analysis.flow.cfg import ControlFlow
from xbackend.isa.instruction import Function, Language, Operation, Transfer

# Where the calling convention returns values.
_RESULT_REGISTERS = tuple(f"R{number}" for number in range(4, 8))


class _AcrossBlocks(NamedTuple):
    """What is known so far of one register, by block."""

    # For each block that writes it, `_last_writers` at its end once that was asked for.
    leaving: dict[int, tuple[list[int], bool] | None]
    entering: dict[int, tuple[int, ...]]


class Definitions:
    def __init__(self, function: Function, flow: ControlFlow) -> None:
        self.ops = function.ops
        self._flow = flow
        self._block_of = flow.block_of
        self._across_blocks: dict[str, _AcrossBlocks] = {}
        self._producers: dict[int, tuple[int, ...]] = {}
        self._call_uses: dict[int, tuple[str, ...]] = {}
        call_defs = self._call_effects() if function.language is Language.SASS else {}
        writers: defaultdict[str, list[int]] = defaultdict(list)
        for position, op in enumerate(self.ops):
            for register in op.defs:
                writers[register].append(position)
        for position, registers in call_defs.items():
            for register in registers:
                writers[register].insert(bisect_left(writers[register], position), position)
        self._writers = writers

    def _call_effects(self) -> dict[int, tuple[str, ...]]:
        """The registers that each call's subroutine writes. Those that it reads go to `_call_uses`."""
        flow, effects, written = self._flow, {}, {}
        for number, block in enumerate(flow.blocks):
            op = self.ops[block[-1]]
            if body := flow.called_blocks.get(number):
                if body[0] not in effects:
                    ops = [self.ops[position] for position in flow.positions(body)]
                    effects[body[0]] = (
                        tuple({r for o in ops for r in o.defs}),
                        tuple({r for o in ops for r in o.uses}),
                    )
                written[block[-1]], self._call_uses[block[-1]] = effects[body[0]]
            elif op.transfer is Transfer.CALL and "ABS" in op.modifiers:
                written[block[-1]] = _RESULT_REGISTERS
        return written

    @property
    def written(self) -> Iterable[str]:
        return self._writers.keys()

    def uses(self, position: int) -> tuple[str, ...]:
        return self._call_uses.get(position) or self.ops[position].uses

    def viewpoint(self, register: str, position: int) -> object:
        """A cache key that is equal for positions that are sure to see the same value of the register."""
        op = self.ops[position]
        earlier_writes = bisect_left(self._writers.get(register, ()), position)
        return register, self._block_of[position], earlier_writes, op.guard, op.guard_negated

    def reaching(self, register: str, position: int) -> tuple[int, ...]:
        """The positions, in order, of the writes that may reach this read. Empty if there is none."""
        writers = self._writers.get(register)
        if not writers:
            return ()
        if len(writers) == 1:
            return (writers[0],)
        block, index = self._block_of[position], bisect_left(writers, position) - 1
        if index < 0 or self._block_of[writers[index]] != block:
            return self._writers_at_entry(register, writers, block)
        writer = self.ops[writers[index]]
        if not (writer.guard or writer.never_runs) or _same_guard(writer, self.ops[position]):
            return (writers[index],)
        found, is_complete = self._last_writers(writers, self._flow.blocks[block].start, position)
        if is_complete:
            return tuple(reversed(found))
        return tuple(sorted({*found, *self._writers_at_entry(register, writers, block)}))

    def _last_writers(self, writers: list[int], start: int, stop: int) -> tuple[list[int], bool]:
        """The writes in `start:stop` that may survive to `stop`, and whether they hide all older ones."""
        found: list[int] = []
        later = None
        for index in range(bisect_left(writers, stop) - 1, -1, -1):
            if writers[index] < start:
                break
            op = self.ops[writers[index]]
            if op.never_runs:
                continue
            found.append(writers[index])
            # `@P0` and `@!P0` together leave nothing of the old value.
            if not op.guard or (
                later and later.guard == op.guard and later.guard_negated != op.guard_negated
            ):
                return found, True
            if len(found) == _MOST_WRITERS:
                return found, True
            later = op
        return found, False

    def _writers_at_entry(self, register: str, writers: list[int], block: int) -> tuple[int, ...]:
        if register not in self._across_blocks:
            writing = dict.fromkeys(map(self._block_of.__getitem__, writers))
            self._across_blocks[register] = _AcrossBlocks(writing, {})
        leaving, known = self._across_blocks[register]
        if block in known:
            return known[block]
        predecessors = self._flow.predecessors
        # A side branch has the answer of the block that it leaves, where later searches will find it.
        alike = [block]
        while len(befores := predecessors[block]) == 1 and befores[0] < block and befores[0] not in leaving:
            if (block := befores[0]) in known:
                for each in alike:
                    known[each] = known[block]
                return known[block]
            alike.append(block)
        found: set[int] = set()
        seen, pending, crossed = set(), list(befores), alike.copy()
        while pending and len(found) < _MOST_WRITERS:
            before = pending.pop()
            if before in seen:
                continue
            seen.add(before)
            if before in leaving:
                if (last := leaving[before]) is None:
                    span = self._flow.blocks[before]
                    last = leaving[before] = self._last_writers(writers, span.start, span.stop)
                own, is_complete = last
                found.update(own)
                if is_complete:
                    continue
            if before in known:
                found.update(known[before])
            else:
                crossed.append(before)
                pending += predecessors[before]
        answer = tuple(sorted(found)[-_MOST_WRITERS:])
        # One writer for this block means the same one for every block on the way.
        for each in alike if len(found) > 1 else crossed:
            known[each] = answer
        return answer

    def producers(self, position: int, registers: Iterable[str] | None = None) -> tuple[int, ...]:
        """The writes that may reach what this instruction reads, or these of its registers."""
        if registers is None and position in self._producers:
            return self._producers[position]
        found: tuple[int, ...] = ()
        for register in self.uses(position) if registers is None else registers:
            found += self.reaching(register, position)
        if registers is None:
            self._producers[position] = found
        return found

    def readers(self, position: int) -> list[int]:
        """The instructions that may read what this one writes, as an operand or as their guard."""
        return self._readers.get(position, [])

    @cached_property
    def _readers(self) -> dict[int, list[int]]:
        readers: defaultdict[int, list[int]] = defaultdict(list)
        for position, op in enumerate(self.ops):
            for producer in self.producers(position, (*self.uses(position), *filter(None, [op.guard]))):
                readers[producer].append(position)
        return readers

    def slice(self, starts: Iterable[int], passes: Callable[[Operation], bool]) -> set[int]:
        """These instructions and what they depend on, up to and including any that fails `passes`."""
        found = set(starts)
        pending = list(found)
        while pending:
            position = pending.pop()
            if passes(self.ops[position]):
                for producer in self.producers(position):
                    if producer not in found:
                        found.add(producer)
                        pending.append(producer)
        return found

    def behind(self, readers: Iterable[int], passes: Callable[[Operation], bool]) -> set[int]:
        """The slice from what these instructions read. They need not pass themselves."""
        return self.slice((each for reader in readers for each in self.producers(reader)), passes)


# Long runs of predicated writes to one register would otherwise cost quadratic time.
_MOST_WRITERS = 32


def _same_guard(writer: Operation, reader: Operation) -> bool:
    return not writer.never_runs and (writer.guard, writer.guard_negated) == (
        reader.guard,
        reader.guard_negated,
    )
