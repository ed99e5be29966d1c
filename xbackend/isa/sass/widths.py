"""How many consecutive registers each operand of a SASS instruction stands for."""

import re

from xbackend.isa.instruction import Family
from xbackend.isa.sass import opcodes as table

_WIDE_TYPES = table.words("64 F64 S64 U64")
_FLOAT_TYPES = table.words("F16 BF16 F32 F64")
_WARPGROUP_SHAPE = re.compile(r"64x(\d+)x\d+")
_REPEATS = re.compile(r"x(\d+)")

Widths = tuple[int, tuple[int, ...]]


def access_bits(opcode: str, modifiers: tuple[str, ...]) -> int:
    if opcode in ("LDSM", "STSM"):
        return 32 * int(modifiers[-1]) if modifiers[-1:] in (("2",), ("4",)) else 32
    return next((table.ACCESS_BITS[m] for m in reversed(modifiers) if m in table.ACCESS_BITS), 32)


def operand_widths(opcode: str, modifiers: tuple[str, ...], family: Family) -> Widths:
    """Widths of the result and of the plain register or constant sources; the last one repeats."""
    name = table.NAMES.get(opcode, opcode)
    if opcode in table.SPACES:
        # A 256-bit access names two groups of four.
        width = min(4, max(1, access_bits(opcode, modifiers) // 32))
        if "CAST" in modifiers:
            return 1, (width,)
        return width, (width,)
    if family is Family.FP64:
        return 2, (2,)
    if family is Family.CONVERT:
        return _conversion(name, modifiers)
    if family is Family.TENSOR:
        return _tensor(opcode, modifiers)
    if name == "IMAD" and ("WIDE" in modifiers or "HI" in modifiers):
        return 2 if "WIDE" in modifiers else 1, (1, 1, 2)
    if opcode in table.PACKED or name in ("LEPC", "GETLMEMBASE") or opcode == "MOV64IUR":
        return 2, (1,)
    if opcode in ("CS2R", "CS2UR"):
        return 1 if "32" in modifiers else 2, (1,)
    if opcode in ("RET", "BRX", "BRXU", "JMX", "JMXU", "CALL"):
        return 1, (2,)
    if not _WIDE_TYPES.isdisjoint(modifiers):
        if opcode == "MATCH":
            return 1, (2,)
        # A funnel shift names both halves of its 64-bit source.
        if name != "SHF":
            return 2, (2,)
    return 1, (1,)


def _conversion(name: str, modifiers: tuple[str, ...]) -> Widths:
    wide_float = 2 if "F64" in modifiers else 1
    wide_integer = 2 if "S64" in modifiers or "U64" in modifiers else 1
    if name == "I2F":
        return wide_float, (wide_integer,)
    if name == "F2I":
        return wide_integer, (wide_float,)
    types = [2 if m == "F64" else 1 for m in modifiers if m in _FLOAT_TYPES] or [1]
    return types[0], (types[-1],)


def _tensor(opcode: str, modifiers: tuple[str, ...]) -> Widths:
    if opcode.endswith("GMMA"):
        shape = next(filter(None, map(_WARPGROUP_SHAPE.fullmatch, modifiers)), None)
        accumulator = min(256, int(shape[1])) // (4 if "F16" in modifiers else 2) if shape else 1
        # Without a register A operand, the accumulator is the first plain source.
        return accumulator, (4, accumulator)
    if opcode in ("LDTM", "STTM"):
        repeats = next((int(found[1]) for m in modifiers if (found := _REPEATS.fullmatch(m))), 1)
        count = min(128, repeats) * (
            4 if "16dp256bit" in modifiers else 2 if "16dp128bit" in modifiers else 1
        )
        return count, (count,)
    for modifier in modifiers:
        if (opcode, modifier) in table.MMA_REGISTERS:
            accumulator, a, b = table.MMA_REGISTERS[opcode, modifier]
            if "TF32" in modifiers and modifier == "1688":
                a, b = 4, 2
            if "F16" in modifiers and "F32" not in modifiers and modifier != "884":
                accumulator //= 2
            return accumulator, (a, b, accumulator, 1)
    return 1, (1,)
