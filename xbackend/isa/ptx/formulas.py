"""Formulas for the PTX instructions that addresses and branch conditions are made of."""

import operator
import re
from collections.abc import Callable
from functools import partial

from xbackend.isa import formulas as f
from xbackend.isa.formulas import Apply, Formula, Logic, Not, Product, Select, Sum, Unknown, signed, unsigned
from xbackend.isa.instruction import Operation, Space

_INTEGER = re.compile(r"(-?(?:0|[1-9]\d{0,19}|0[xX][0-9a-fA-F]{1,16}))U?")
_SYMBOL = re.compile(r"[A-Za-z_$][\w$]*")
_TYPE = re.compile(r"([bsu])(8|16|32|64)")
_LANE_REGISTERS = {"%laneid": f.LANE_ID} | {
    f"%tid.{name}": f.ThreadIndex(axis) for axis, name in enumerate("xyz")
}
_ZERO_REGISTERS = ("%ctaid.", "%cluster_cta", "%clusterid.")
_UNSIGNED_TESTS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}


def _toward_zero(a: int, b: int) -> int:
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_FUNCTIONS: dict[str, Callable[..., int]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "abs": abs,
    "min": min,
    "max": max,
    "shl": lambda a, b: a << min(unsigned(b), 64),
    "shr": lambda a, b: a >> min(unsigned(b), 64),
    "div": _toward_zero,
    "rem": lambda a, b: a - b * _toward_zero(a, b),
    "prmt": f.permute,
    "lop3": f.look_up,
}


def _value(op: Operation, operand: str) -> Formula:
    operand = operand.strip()
    if operand.startswith("!") and not operand.startswith("!!"):
        return Not(_value(op, operand[1:]))
    if number := _INTEGER.fullmatch(operand):
        return int(number[1], 0)
    for register in op.uses:
        if register.partition("#")[0] == operand:
            return register
    if operand in _LANE_REGISTERS:
        return _LANE_REGISTERS[operand]
    if operand.startswith(_ZERO_REGISTERS):
        return 0
    if operand.startswith(("%ntid.", "%nctaid.")) or _SYMBOL.fullmatch(operand):
        return Unknown(operand)
    raise f.NoFormula


def address_of(op: Operation, operand: str) -> Formula | None:
    try:
        return Sum(tuple(_value(op, term) for term in operand.strip("[] ").split("+")))
    except f.NoFormula:
        return None


def formula_of(op: Operation, register: str) -> Formula | None:
    """The formula of what `op` writes to `register`, or None. A 64-bit value goes whole to its low name."""
    try:
        if register != op.defs[0] or op.operands[0].startswith("{"):
            return None
        if op.space is Space.CONSTANT and "param" in op.modifiers and not op.uses:
            return Unknown(op.sources[0])
        return _formula(op, [_value(op, source) for source in op.sources]) if op.space is None else None
    except (f.NoFormula, IndexError, ValueError, KeyError):
        return None


def _formula(op: Operation, sources: list[Formula]) -> Formula | None:
    opcode = op.opcode
    if "pred" in op.modifiers:
        if opcode in ("and", "or"):
            return Logic(all if opcode == "and" else any, tuple(sources))
        return {"not": Not(sources[0]), "mov": sources[0]}.get(opcode)
    types = [found for modifier in op.modifiers if (found := _TYPE.fullmatch(modifier))]
    if len(types) < (2 if opcode == "cvt" else 1) or "sat" in op.modifiers:
        return None
    bits = int(types[-1][2])
    extend = signed if types[-1][1] == "s" else unsigned
    read = partial(extend, bits=bits)
    if opcode == "cvt" and min(bits, int(types[0][2])) < 32:
        return Apply(lambda value: unsigned(read(value), int(types[0][2])), (sources[0],))
    if opcode in ("mov", "cvta", "cvt"):
        return sources[0]
    if opcode in ("add", "sub", "neg"):
        *added, last = sources
        return Sum((*added, last if opcode == "add" else Product(last, -1)))
    if opcode in ("mul", "mad"):
        a, b, *rest = sources
        high = Apply(lambda x, y: read(x) * read(y) >> bits, (a, b))
        return Sum((high if "hi" in op.modifiers else Product(a, b), *rest))
    if opcode == "shl" and isinstance(sources[1], int) and 0 <= sources[1] < 64:
        return Product(sources[0], 1 << sources[1])
    if opcode == "selp":
        return Select(sources[2], sources[0], sources[1])
    if opcode == "bfe":
        return Apply(
            lambda value, start, size: extend(value >> (start & 63), max(1, size & 63)), tuple(sources)
        )
    if opcode == "setp":
        test = f.COMPARISONS[_UNSIGNED_TESTS.get(op.modifiers[0], op.modifiers[0])]
        result = Apply(lambda x, y: test(read(x), read(y)), (sources[0], sources[1]))
        return (
            None
            if "xor" in op.modifiers
            else Logic(any if "or" in op.modifiers else all, (result, *sources[2:]))
        )
    function = _FUNCTIONS[opcode]
    kind = f.Bitwise if opcode in ("and", "or", "xor") else Apply
    return kind(lambda *values: signed(function(*map(read, values)), bits), tuple(sources))
