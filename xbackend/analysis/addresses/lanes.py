"""The value of each register in each lane, for the first warp of the first block on a loop's first trip.

That is a real execution, so what it shows does happen. Thread indices are numbers there, and so are a
launch's integer arguments where they are known. Pointers and loaded values stay symbols.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import not_

from xbackend.analysis.addresses.values import (
    Spread,
    Value,
    any_of,
    applied,
    bitwise,
    chosen,
    from_numbers,
    opaque,
    plus,
    product,
    scaled,
    symbol,
)
from xbackend.analysis.flow.cfg import ControlFlow
from xbackend.analysis.flow.definitions import Definitions
from xbackend.isa import formulas as f
from xbackend.isa.instruction import GLOBAL_SPACES, Family, Operation, Space, Transfer
from xbackend.isa.semantics import formula_of

ALL_LANES = (1 << f.WARP) - 1
_MOST_TERMS = 8
# Stays well inside Python's own limit on recursion.
_MOST_DEPTH = 60
_LARGEST = 1 << 128
_UNFOLLOWED = frozenset((Family.ATOMIC, Family.WARP, Family.TENSOR, Family.UNKNOWN))


@lru_cache(maxsize=64)
def _thread_indices(block: tuple[int, ...]) -> list[Value]:
    """Along each axis. x runs fastest."""
    return [
        from_numbers(lane // math.prod(block[:axis]) % size for lane in range(f.WARP))
        for axis, size in enumerate(block)
    ]


@lru_cache(maxsize=1 << 10)
def _unknown_constant(name: str) -> Value:
    return symbol(name, Spread.UNIFORM, (name,))


class Lanes:
    """Evaluates registers and predicates for the 32 lanes of one warp, on demand."""

    def __init__(
        self, definitions: Definitions, flow: ControlFlow, constants: Mapping[str, int], block: Sequence[int]
    ) -> None:
        self._constants = constants
        self._thread_index = _thread_indices(tuple(block))
        # A block of under 32 threads leaves the last lanes out.
        self._present = (1 << min(math.prod(block), f.WARP)) - 1
        self._definitions, self._flow, self._ops = definitions, flow, definitions.ops
        # Each block's place in reverse postorder.
        self._rank = [-1] * len(flow.blocks)
        for rank, number in enumerate(flow.order):
            self._rank[number] = rank
        self._written: dict[tuple[int, str], Value] = {}
        self._merged: dict[tuple[tuple[int, ...], str], Value] = {}
        self._read: dict[object, Value] = {}
        self._masks: dict[object, int] = {}
        self._active: dict[int, int] = {}
        self._depth = 0

    def read(self, register: str, position: int) -> Value:
        # An unrolled body reads one base register hundreds of times between two writes.
        view = self._definitions.viewpoint(register, position)
        value = self._read.get(view)
        if value is None:
            value = self._read[view] = self._read_afresh(register, position)
        return value

    def _read_afresh(self, register: str, position: int) -> Value:
        writers = self._first_trip_writers(register, position)
        if len(writers) == 1:
            return self._written.get((writers[0], register)) or self._value_written(writers[0], register)
        if not writers:
            return symbol(register, Spread.UNIFORM if register.startswith("U") else Spread.UNSURE)
        if (writers, register) not in self._merged:
            values = [
                self._written.get((each, register)) or self._value_written(each, register) for each in writers
            ]
            self._merged[writers, register] = any_of(f"{writers}{register}", values)
        merged = self._merged[writers, register]
        return (merged.terms and self._after_predicated_write(writers[-1], register, position)) or merged

    def _after_predicated_write(self, writer: int, register: str, reader: int) -> Value | None:
        """A register's value after a predicated write, or None unless it is a known number in each lane."""
        op, block_of = self._ops[writer], self._flow.block_of
        if not op.guard or self._depth >= _MOST_DEPTH:
            return None
        if block_of[writer] not in self._flow.dominators(block_of[reader]):
            return None
        self._depth += 1
        test, value = self.read(op.guard, writer), None
        if not test.terms:
            written = self._written.get((writer, register)) or self._value_written(writer, register)
            arms = [written, self.read(register, writer)]
            value = chosen(f"{writer}{register}?", test, *(arms[::-1] if op.guard_negated else arms))
        self._depth -= 1
        return None if value is None or value.terms else value

    def _first_trip_writers(self, register: str, position: int) -> tuple[int, ...]:
        writers, block_of = self._definitions.reaching(register, position), self._flow.block_of
        if len(writers) == 1 and writers[0] < position and block_of[writers[0]] == block_of[position]:
            return writers
        rank, here = self._rank, self._rank[block_of[position]]
        earlier: tuple[int, ...] = ()
        for each in writers:
            if rank[block_of[each]] < here or (each < position and rank[block_of[each]] == here):
                earlier += (each,)
        return earlier

    def _value_written(self, position: int, register: str) -> Value:
        op, is_uniform = self._ops[position], register[0] == "U"
        if self._depth >= _MOST_DEPTH:
            return symbol(f"{position}{register}", Spread.UNIFORM if is_uniform else Spread.UNSURE)
        self._depth += 1
        formula = formula_of(op, register)
        if formula is None:
            value = self._without_formula(position, op, f"{position}{register}")
        else:
            value = self.evaluate(formula, position)
        self._depth -= 1
        if is_uniform and not value.is_uniform:
            value = symbol(f"{position}{register}", Spread.UNIFORM)
        elif (
            len(value.terms) > _MOST_TERMS
            or abs(value.offset) > _LARGEST
            or (value.lanes and abs(value.lanes[-1]) > _LARGEST)
        ):
            value = opaque(f"{position}{register}", [value])
        self._written[position, register] = value
        return value

    def _without_formula(self, position: int, op: Operation, origin: str) -> Value:
        """A symbol for the result of an instruction that has no formula, such as a load."""
        if op.family in _UNFOLLOWED or op.space is Space.LOCAL:
            # Triton and CUTLASS broadcast a warp's index with a shuffle, so follow what is shuffled.
            is_shuffle = op.opcode in ("SHFL", "shfl") and op.uses
            uniform = is_shuffle and self.read(op.uses[0], position).is_uniform
            return symbol(origin, Spread.UNIFORM if uniform else Spread.UNSURE)
        if (
            not op.uses
            and op.family in (Family.SYSTEM, Family.MOVE)
            and op.sources
            and op.sources[-1].startswith(("%", "SR_"))
        ):
            return symbol(origin, Spread.UNSURE)
        # The low name of a 64-bit PTX register stands for the whole value.
        uses = self._definitions.uses(position)
        value = opaque(origin, [self.read(register, position) for register in uses if register[-3:] != ".hi"])
        if op.transfer is Transfer.CALL:
            # A call counts as reading all that its subroutine might, so a loaded input proves no gather.
            return symbol(origin, min(value.spread, Spread.VARYING))
        if op.family is not Family.LOAD:
            return value
        # The symbol has no `needs`: no launch argument would tell what was loaded.
        is_gathered = op.space in GLOBAL_SPACES and value.spread >= Spread.VARYING
        return symbol(origin, Spread.LOADED if is_gathered else value.spread)

    def evaluate(self, formula: f.Formula, position: int) -> Value:
        # This runs for most instructions, and `type` is quicker than `isinstance`.
        if type(formula) is str:
            return self.read(formula, position)
        if type(formula) is f.Sum:
            return self._sum(formula.terms, position)
        if type(formula) is f.Product:
            left = self.evaluate(formula.left, position)
            if type(formula.right) is int:
                return scaled(left, formula.right)
            return product(f"{position}/Product", left, self.evaluate(formula.right, position))
        if isinstance(formula, int):
            return Value(formula)
        if type(formula) is f.Apply or type(formula) is f.Bitwise:
            arguments = [self.evaluate(part, position) for part in formula.arguments]
            if type(formula) is f.Apply:
                return applied(f"{position}/Apply", formula.function, arguments)
            return bitwise(f"{position}/Bitwise", formula.function, arguments)
        if type(formula) is f.Unknown:
            known = self._constants.get(formula.name)
            return _unknown_constant(formula.name) if known is None else Value(known)
        if type(formula) is f.Logic:
            terms = [self.evaluate(term, position) for term in formula.terms]
            return applied(f"{position}/Logic", lambda *values: formula.combine(values), terms)
        if type(formula) is f.Select:
            return chosen(f"{position}/Select", *[self.evaluate(part, position) for part in formula])
        if type(formula) is f.Not:
            return applied(f"{position}/Not", not_, [self.evaluate(formula.term, position)])
        if type(formula) is f.ThreadIndex:
            return self._thread_index[formula.axis]
        assert isinstance(formula, f.PerLane)
        return Value(0, formula.values)

    def _sum(self, terms: Sequence[f.Formula], position: int) -> Value:
        total, constant = None, 0
        for term in terms:
            if type(term) is int:
                constant += term
            else:
                value = self.read(term, position) if type(term) is str else self.evaluate(term, position)
                total = value if total is None else plus(total, value)
        if total is None:
            return Value(constant)
        return Value(total.offset + constant, total.lanes, total.terms) if constant else total

    def active_lanes(self, position: int) -> int:
        """A mask of the lanes that may run this instruction."""
        block, op = self._flow.block_of[position], self._ops[position]
        mask = self._active[block] if block in self._active else self._entering_lanes(block)
        if not op.guard:
            return mask
        view = self._definitions.viewpoint(op.guard, position)
        if view not in self._masks:
            self._masks[view] = self._lanes_where(op.guard, not op.guard_negated, position)
        return mask & self._masks[view]

    def _entering_lanes(self, block: int) -> int:
        mask, unknown = self._present, []
        for dominator in self._flow.dominators(block):
            if dominator in self._active:
                mask = self._active[dominator]
                break
            unknown.append(dominator)
        for dominator in reversed(unknown):
            mask &= self._lanes_passing_entry_condition(dominator)
            self._active[dominator] = mask
        return mask

    def _lanes_passing_entry_condition(self, block: int) -> int:
        condition = self.entry_condition(block)
        return ALL_LANES if condition is None else self._lanes_where(*condition)

    def entry_condition(self, block: int) -> tuple[str, bool, int] | None:
        """The predicate of the one branch that leads into a block, its needed value, and its position."""
        earlier = [b for b in self._flow.predecessors[block] if self._rank[b] < self._rank[block]]
        if len(earlier) != 1:
            return None
        position = self._flow.blocks[earlier[0]][-1]
        op = self._ops[position]
        if not op.guard or op.transfer not in (Transfer.BRANCH, Transfer.EXIT) or len(op.operands) > 1:
            return None
        return op.guard, (block != earlier[0] + 1) != op.guard_negated, position

    def _lanes_where(self, formula: f.Formula, wanted: bool, position: int, depth: int = 0) -> int:
        """A mask of the lanes in which a predicate may have the `wanted` value.

        A predicate that all lanes share excludes none, since it only tells this warp from others.
        """
        if isinstance(formula, int):
            return ALL_LANES
        if isinstance(formula, str) and depth < 8:
            writers = self._first_trip_writers(formula, position)
            own = formula_of(self._ops[writers[0]], formula) if len(writers) == 1 else None
            return ALL_LANES if own is None else self._lanes_where(own, wanted, writers[0], depth + 1)
        if isinstance(formula, f.Not):
            return self._lanes_where(formula.term, not wanted, position, depth)
        if isinstance(formula, f.Logic) and (formula.combine is all) == wanted:
            mask = ALL_LANES
            for term in formula.terms:
                mask &= self._lanes_where(term, wanted, position, depth)
            return mask
        value = self.evaluate(formula, position)
        if value.terms or value.lanes is None:
            return ALL_LANES
        return sum(1 << lane for lane, number in enumerate(value.numbers()) if bool(number) == wanted)
