"""A register's value across a warp, as numbers and symbols, and the arithmetic on such values."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import repeat
from operator import add, mul
from typing import NamedTuple

from xbackend.isa.formulas import WARP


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


@dataclass(slots=True)
class Value:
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
            return repeat(self.offset, WARP)
        return map(add, self.lanes, repeat(self.offset))


def plus(a: Value, b: Value) -> Value:
    lanes = _lanes_plus(a.lanes, b.lanes) if a.lanes and b.lanes else a.lanes or b.lanes
    if not (a.terms and b.terms) or a.terms[-1][0] < b.terms[0][0]:
        terms = a.terms + b.terms
    elif b.terms[-1][0] < a.terms[0][0]:
        terms = b.terms + a.terms
    else:
        factors = dict(a.terms)
        for name, factor in b.terms:
            factors[name] = factors.get(name, 0) + factor
        terms = tuple(sorted([term for term in factors.items() if term[1]]))
    return Value(a.offset + b.offset, lanes, terms)


def scaled(value: Value, factor: int) -> Value:
    if factor in (0, 1):
        return value if factor else Value()
    lanes = value.lanes and _lanes_times(value.lanes, factor)
    return Value(value.offset * factor, lanes, tuple([(name, own * factor) for name, own in value.terms]))


# Most addresses of a kernel share a few patterns across the lanes.
@lru_cache(maxsize=1 << 10)
def _lanes_plus(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...] | None:
    lanes = tuple(map(add, a, b))
    return lanes if any(lanes) else None


@lru_cache(maxsize=1 << 10)
def _lanes_times(lanes: tuple[int, ...], factor: int) -> tuple[int, ...]:
    return tuple(map(mul, lanes, repeat(factor)))


def from_numbers(numbers: Iterable[int]) -> Value:
    first, *rest = numbers
    lanes = (0, *[number - first for number in rest])
    return Value(int(first), lanes if any(lanes) else None)


def symbol(origin: str, spread: Spread, needs: tuple[str, ...] = ()) -> Value:
    return Value(0, None, ((Symbol(spread, origin, needs), 1),))


def opaque(origin: str, inputs: Sequence[Value]) -> Value:
    """A new symbol for a result that cannot be computed. It varies between lanes as much as its inputs."""
    spread, needs = Spread.UNIFORM, ()  # type: Spread, tuple[str, ...]
    for each in inputs:
        if each.lanes and spread < Spread.VARYING:
            spread = Spread.VARYING
        for own, _ in each.terms:
            if own.spread > spread:
                spread = own.spread
            if own.needs and own.needs != needs:
                needs = _together(needs, own.needs) if needs else own.needs
    return symbol(origin, spread, needs)


@lru_cache(maxsize=1 << 12)
def _together(a: tuple[str, ...], b: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted({*a, *b}))


def any_of(origin: str, values: list[Value]) -> Value:
    """A value that stands for whichever of these the register holds."""
    first = values[0]
    others = [other for other in values[1:] if other != first]
    if not others:
        return first
    varying = _varying_part(first)
    if all(_varying_part(other) == varying for other in others):
        return plus(first, symbol(origin, Spread.UNIFORM))
    return opaque(origin, values)


def _varying_part(value: Value) -> object:
    """Equal for two values whose difference is the same in all lanes."""
    return value.lanes, [term for term in value.terms if term[0].spread]


def product(origin: str, a: Value, b: Value) -> Value:
    if not b.terms and b.lanes is None:
        return scaled(a, b.offset)
    if not a.terms and a.lanes is None:
        return scaled(b, a.offset)
    return applied(origin, mul, [a, b])


def chosen(origin: str, condition: Value, if_true: Value, if_false: Value) -> Value:
    if not condition.terms and condition.lanes is None:
        return if_true if condition.offset else if_false
    if condition.is_uniform or if_true == if_false:
        return any_of(origin, [if_true, if_false])
    return applied(origin, lambda test, a, b: a if test else b, [condition, if_true, if_false])


def bitwise(origin: str, function: Callable[..., int], arguments: list[Value]) -> Value:
    """Apply a bitwise function, which may clear the one unknown argument, or fill in its low zeros."""
    unknown = [argument for argument in arguments if argument.terms]
    if len(unknown) != 1:
        return applied(origin, function, arguments)
    cleared, filled = (
        applied(origin, function, [Value(bits) if argument.terms else argument for argument in arguments])
        for bits in (0, -1)
    )
    if cleared == filled:
        return cleared
    # Compilers write `row * 32 + lane` with an OR.
    if filled == Value(-1) and (cleared == Value(0) or _fits_under(cleared, unknown[0])):
        return plus(unknown[0], cleared)
    return opaque(origin, arguments)


def _fits_under(low: Value, high: Value) -> bool:
    """Whether in every lane `low` has only bits that are lower than any that `high` can have."""
    step = math.gcd(high.offset, *high.lanes or (), *[factor for _, factor in high.terms])
    return step % 2 == 0 and not low.terms and all(0 <= each < step & -step for each in low.numbers())


def applied(origin: str, function: Callable[..., int], arguments: list[Value]) -> Value:
    has_lanes = False
    for argument in arguments:
        if argument.terms:
            return opaque(origin, arguments)
        has_lanes = has_lanes or argument.lanes is not None
    try:
        if has_lanes:
            return from_numbers(map(function, *[argument.numbers() for argument in arguments]))
        return Value(int(function(*[argument.offset for argument in arguments])))
    except (TypeError, ValueError, ArithmeticError):  # a divisor of 0, or operands that no instruction has
        return symbol(origin, Spread.UNSURE)
