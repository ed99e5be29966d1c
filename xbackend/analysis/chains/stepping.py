"""The step of a counter that is no plain addition, found by running its instructions on numbers.

Numba's `range` counts down with `left -= left > 0`, and an unrolled loop repeats that.
"""

from collections.abc import Mapping, Sequence

from xbackend.analysis.flow.dataflow import Dependencies
from xbackend.isa import formulas as f
from xbackend.isa.semantics import formula_of

# Far from where a loop ends, and with no low bits in common.
_STARTS = (0x15555, 0x2AAAAA, 0x700000)


def step_of(graph: Dependencies, cycle: Sequence[int]) -> int | None:
    """What one pass through these nodes adds to the one register that they carry, if that is a constant."""
    carried = {register for register in _read_before_written(graph, cycle) if not register.endswith(".hi")}
    if len(carried) != 1:
        return None
    (counter,) = carried
    try:
        steps = {f.signed(_run(graph, cycle, {counter: start})[counter] - start) for start in _STARTS}
    except (LookupError, TypeError, ValueError, ArithmeticError):  # an unknown value, or impossible operands
        return None
    return steps.pop() if len(steps) == 1 else None


def _read_before_written(graph: Dependencies, cycle: Sequence[int]) -> set[str]:
    written: set[str] = set()
    read: set[str] = set()
    for node in cycle:
        read.update(set(graph.ops[node].uses) - written)
        written.update(graph.defs[node])
    return read & written


def _run(graph: Dependencies, cycle: Sequence[int], values: dict[str, int]) -> dict[str, int]:
    for node in cycle:
        op = graph.ops[node]
        if not op.guard or bool(values[op.guard]) != op.guard_negated:
            values |= {register: _value(formula_of(op, register), values) for register in graph.defs[node]}
    return values


def _value(formula: f.Formula | None, values: Mapping[str, int]) -> int:
    match formula:
        case int():
            return formula
        case str():
            return values[formula]
        case f.Sum(terms):
            return f.signed(sum(_value(term, values) for term in terms))
        case f.Product(left, right):
            return f.signed(_value(left, values) * _value(right, values))
        case f.Select(condition, if_true, if_false):
            return _value(if_true if _value(condition, values) else if_false, values)
        case f.Not(term):
            return not _value(term, values)
        case f.Logic(combine, terms):
            return combine([_value(term, values) for term in terms])
        case f.Apply(function, arguments) | f.Bitwise(function, arguments):
            return function(*(_value(argument, values) for argument in arguments))
    raise LookupError(formula)
