"""The value of each register in each lane, for the first warp of the first block on a loop's first trip.

That is a real execution, so what it shows does happen. Thread indices are numbers there, and so are a
launch's integer arguments where they are known. Pointers and loaded values stay symbols.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from itertools import repeat
from operator import add, mul, not_
from typing import NamedTuple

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


class Spread(IntEnum):
    """How a symbol may differ between lanes."""

    UNIFORM = 0
    # It came from somewhere that is not followed, such as a spill slot.
    UNSURE = 1
    VARYING = 2
    # Each lane loaded it from an address of its own.
    LOADED = 3


class Symbol(NamedTuple):
    spread: Spread
    # A parameter's name, or the instruction and register that the value came from.
    origin: str
    # The parameters and other constants of a launch that it was computed from.
    needs: tuple[str, ...] = ()


class Value(NamedTuple):
    """`offset + lanes[lane] + the sum of symbol * factor`. `lanes` is None if all are zero."""

    offset: int = 0
    lanes: tuple[int, ...] | None = None
    terms: tuple[tuple[Symbol, int], ...] = ()

    @property
    def spread(self) -> Spread:
        """The widest spread among its symbols, which is the last one's since they are sorted."""
        return self.terms[-1][0].spread if self.terms else Spread.UNIFORM

    @property
    def is_uniform(self) -> bool:
        return self.lanes is None and not self.spread

    def numbers(self) -> Iterable[int]:
        """Each lane's value, symbols aside."""
        if self.lanes is None:
            return repeat(self.offset, f.WARP)
        return map(add, self.lanes, repeat(self.offset))


def plus(a: Value, b: Value) -> Value:
    lanes = a.lanes or b.lanes
    if a.lanes and b.lanes:
        lanes = tuple(map(add, a.lanes, b.lanes))
        lanes = lanes if any(lanes) else None
    terms = a.terms or b.terms
    if a.terms and b.terms:
        factors = dict(a.terms)
        for symbol, factor in b.terms:
            factors[symbol] = factors.get(symbol, 0) + factor
        terms = tuple(sorted(term for term in factors.items() if term[1]))
    return Value(a.offset + b.offset, lanes, terms)


def scaled(value: Value, factor: int) -> Value:
    if factor in (0, 1):
        return value if factor else Value()
    lanes = value.lanes and tuple(map(mul, value.lanes, repeat(factor)))
    return Value(value.offset * factor, lanes, tuple([(symbol, own * factor) for symbol, own in value.terms]))


def _from_numbers(numbers: Iterable[int]) -> Value:
    first, *rest = numbers
    lanes = (0, *[number - first for number in rest])
    return Value(int(first), lanes if any(lanes) else None)


def _symbol(origin: str, spread: Spread, needs: tuple[str, ...] = ()) -> Value:
    return Value(0, None, ((Symbol(spread, origin, needs), 1),))


def _opaque(origin: str, inputs: Sequence[Value]) -> Value:
    """A new symbol for a result that cannot be computed. It varies between lanes as much as its inputs."""
    spreads = (max(each.spread, Spread.VARYING) if each.lanes else each.spread for each in inputs)
    needs = {name for each in inputs for symbol, _ in each.terms for name in symbol.needs}
    return _symbol(origin, max(spreads, default=Spread.UNIFORM), tuple(sorted(needs)))


class Lanes:
    """Evaluates registers and predicates for the 32 lanes of one warp, on demand."""

    def __init__(
        self, definitions: Definitions, flow: ControlFlow, constants: Mapping[str, int], block: Sequence[int]
    ) -> None:
        self._constants = constants
        # x runs fastest, and a block of under 32 threads leaves the last lanes out.
        self._thread_index = [
            _from_numbers(lane // math.prod(block[:axis]) % size for lane in range(f.WARP))
            for axis, size in enumerate(block)
        ]
        self._present = (1 << min(math.prod(block), f.WARP)) - 1
        self._definitions, self._flow, self._ops = definitions, flow, definitions.ops
        self._rank = {block: rank for rank, block in enumerate(flow.order)}
        self._written: dict[tuple[int, str], Value] = {}
        self._merged: dict[tuple[tuple[int, ...], str], Value] = {}
        self._read: dict[object, Value] = {}
        self._masks: dict[object, int] = {}
        self._active: dict[int, int] = {}
        self._depth = 0

    def read(self, register: str, position: int) -> Value:
        # An unrolled body reads one base register hundreds of times between two writes.
        view = self._definitions.viewpoint(register, position)
        if view not in self._read:
            self._read[view] = self._read_afresh(register, position)
        return self._read[view]

    def _read_afresh(self, register: str, position: int) -> Value:
        writers = self._first_trip_writers(register, position)
        if len(writers) == 1:
            return self._written.get((writers[0], register)) or self._value_written(writers[0], register)
        if not writers:
            return _symbol(register, Spread.UNIFORM if register.startswith("U") else Spread.UNSURE)
        if (writers, register) not in self._merged:
            values = [
                self._written.get((each, register)) or self._value_written(each, register) for each in writers
            ]
            self._merged[writers, register] = _any_of(f"{writers}{register}", values)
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
            value = _choose(f"{writer}{register}?", test, *(arms[::-1] if op.guard_negated else arms))
        self._depth -= 1
        return None if value is None or value.terms else value

    def _first_trip_writers(self, register: str, position: int) -> tuple[int, ...]:
        writers, block_of = self._definitions.reaching(register, position), self._flow.block_of
        block = block_of[position]
        if len(writers) == 1 and writers[0] < position and block_of[writers[0]] == block:
            return writers
        here = (self._rank.get(block, -1), position)
        return tuple([each for each in writers if (self._rank.get(block_of[each], -1), each) < here])

    def _value_written(self, position: int, register: str) -> Value:
        origin, op = f"{position}{register}", self._ops[position]
        if self._depth >= _MOST_DEPTH:
            return _symbol(origin, Spread.UNIFORM if register.startswith("U") else Spread.UNSURE)
        self._depth += 1
        formula = formula_of(op, register)
        value = (
            self._without_formula(position, op, origin)
            if formula is None
            else self.evaluate(formula, position)
        )
        self._depth -= 1
        if register.startswith("U") and not value.is_uniform:
            value = _symbol(origin, Spread.UNIFORM)
        elif len(value.terms) > _MOST_TERMS or _is_huge(value):
            value = _opaque(origin, [value])
        self._written[position, register] = value
        return value

    def _without_formula(self, position: int, op: Operation, origin: str) -> Value:
        """A symbol for the result of an instruction that has no formula, such as a load."""
        if (
            op.family in (Family.ATOMIC, Family.WARP, Family.TENSOR, Family.UNKNOWN)
            or op.space is Space.LOCAL
        ):
            # Triton and CUTLASS broadcast a warp's index with a shuffle, so follow what is shuffled.
            is_shuffle = op.opcode in ("SHFL", "shfl") and op.uses
            uniform = is_shuffle and self.read(op.uses[0], position).is_uniform
            return _symbol(origin, Spread.UNIFORM if uniform else Spread.UNSURE)
        if (
            not op.uses
            and op.family in (Family.SYSTEM, Family.MOVE)
            and op.sources
            and op.sources[-1].startswith(("%", "SR_"))
        ):
            return _symbol(origin, Spread.UNSURE)
        # The low name of a 64-bit PTX register stands for the whole value.
        uses = (register for register in self._definitions.uses(position) if not register.endswith(".hi"))
        value = _opaque(origin, [self.read(register, position) for register in uses])
        if op.transfer is Transfer.CALL:
            # A call counts as reading all that its subroutine might, so a loaded input proves no gather.
            return _symbol(origin, min(value.spread, Spread.VARYING))
        if op.family is not Family.LOAD:
            return value
        # The symbol has no `needs`: no launch argument would tell what was loaded.
        is_gathered = op.space in GLOBAL_SPACES and value.spread >= Spread.VARYING
        return _symbol(origin, Spread.LOADED if is_gathered else value.spread)

    def evaluate(self, formula: f.Formula, position: int) -> Value:
        if isinstance(formula, str):
            return self.read(formula, position)
        if isinstance(formula, int):
            return Value(formula)
        if isinstance(formula, f.Sum):
            total, constant = None, 0
            for term in formula.terms:
                if isinstance(term, int):
                    constant += term
                else:
                    value = (
                        self.read(term, position) if isinstance(term, str) else self.evaluate(term, position)
                    )
                    total = value if total is None else plus(total, value)
            if total is None:
                return Value(constant)
            return Value(total.offset + constant, total.lanes, total.terms) if constant else total
        if isinstance(formula, f.Unknown):
            known = self._constants.get(formula.name)
            return _symbol(formula.name, Spread.UNIFORM, (formula.name,)) if known is None else Value(known)
        if isinstance(formula, f.ThreadIndex):
            return self._thread_index[formula.axis]
        if isinstance(formula, f.PerLane):
            return Value(0, formula.values)
        origin = f"{position}/{type(formula).__name__}"
        if isinstance(formula, f.Product):
            return _product(
                origin, self.evaluate(formula.left, position), self.evaluate(formula.right, position)
            )
        if isinstance(formula, f.Select):
            return _choose(origin, *(self.evaluate(part, position) for part in formula))
        if isinstance(formula, f.Not):
            return _apply(origin, not_, [self.evaluate(formula.term, position)])
        if isinstance(formula, f.Logic):
            terms = [self.evaluate(term, position) for term in formula.terms]
            return _apply(origin, lambda *values: formula.combine(values), terms)
        arguments = [self.evaluate(part, position) for part in formula.arguments]
        return (_bitwise if isinstance(formula, f.Bitwise) else _apply)(origin, formula.function, arguments)

    def active_lanes(self, position: int) -> int:
        """A mask of the lanes that may run this instruction."""
        block, op = self._flow.block_of[position], self._ops[position]
        mask = self._active[block] if block in self._active else self._entering_lanes(block)
        if not op.guard:
            return mask
        view = (self._definitions.viewpoint(op.guard, position), op.guard_negated)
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


def _is_huge(value: Value) -> bool:
    return abs(value.offset) > _LARGEST or (value.lanes is not None and abs(value.lanes[-1]) > _LARGEST)


def _any_of(origin: str, values: list[Value]) -> Value:
    """A value that stands for whichever of these the register holds."""
    first = values[0]
    differences = [plus(other, scaled(first, -1)) for other in values[1:] if other != first]
    if not differences:
        return first
    if all(difference.is_uniform for difference in differences):
        return plus(first, _symbol(origin, Spread.UNIFORM))
    return _opaque(origin, values)


def _product(origin: str, a: Value, b: Value) -> Value:
    for value, factor in ((a, b), (b, a)):
        if not factor.terms and factor.lanes is None:
            return scaled(value, factor.offset)
    return _apply(origin, mul, [a, b])


def _choose(origin: str, condition: Value, if_true: Value, if_false: Value) -> Value:
    if not condition.terms and condition.lanes is None:
        return if_true if condition.offset else if_false
    if condition.is_uniform or if_true == if_false:
        return _any_of(origin, [if_true, if_false])
    return _apply(origin, lambda test, a, b: a if test else b, [condition, if_true, if_false])


def _bitwise(origin: str, function: Callable[..., int], arguments: list[Value]) -> Value:
    """Apply a bitwise function, where a mask may clear the one unknown argument or pass it unchanged."""
    unknown = [argument for argument in arguments if argument.terms]
    if len(unknown) != 1:
        return _apply(origin, function, arguments)
    cleared, filled = (
        _apply(origin, function, [Value(bits) if argument.terms else argument for argument in arguments])
        for bits in (0, -1)
    )
    if cleared == filled:
        return cleared
    return unknown[0] if (cleared, filled) == (Value(0), Value(-1)) else _opaque(origin, arguments)


def _apply(origin: str, function: Callable[..., int], arguments: list[Value]) -> Value:
    if any(argument.terms for argument in arguments):
        return _opaque(origin, arguments)
    try:
        if any(argument.lanes for argument in arguments):
            return _from_numbers(map(function, *(argument.numbers() for argument in arguments)))
        return Value(int(function(*(argument.offset for argument in arguments))))
    except (TypeError, ValueError, ArithmeticError):  # a divisor of 0, or operands that no instruction has
        return _symbol(origin, Spread.UNSURE)
