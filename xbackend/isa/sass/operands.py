"""Which registers a SASS instruction's operands write and read."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from xbackend.isa.instruction import Family
from xbackend.isa.sass import opcodes as table
from xbackend.isa.sass.widths import operand_widths

STACK_POINTER = "R1"

# An operand's sort, as one letter: a register, a predicate, an address, a warpgroup's matrix
# descriptor, the whole predicate register, or anything else.
REGISTER, PREDICATE, ADDRESS, MATRICES, ALL_PREDICATES, OTHER = "rpamAx"

INTEGER = re.compile(r"-?0x[0-9a-f]{1,16}")
_PREDICATE = re.compile(r"!?(U?P[0-7T])")
_REGISTER = re.compile(r"[-~|!]{0,2}(U?R)(\d{1,3}|Z)\b")
_ADDRESS_REGISTER = re.compile(r"(?:(\w{1,8})\[|[\[+])(U?R)(\d{1,3})\b(\.\w+)?")
_WIDEST_GROUP = 256
_TENSOR_STORES = ("UTMASTG", "UTMAREDG")


@dataclass(slots=True)
class Operand:
    """Equal texts share one object, so never change it."""

    text: str
    sort: str
    # The registers that it names, assuming that each is 32 bits wide.
    registers: tuple[str, ...]


class OperandRoles(NamedTuple):
    results: int
    # How many registers each operand stands for.
    widths: tuple[int, ...]


@lru_cache(maxsize=1 << 16)
def parse_operand(written: str) -> Operand:
    text = written.strip().replace(".reuse", "")
    if text.startswith("`") and "[" not in text:
        return Operand(text, OTHER, ())  # a label, of which nearly each is new
    if _REGISTER.match(text):
        return Operand(text, REGISTER, registers_of(text, REGISTER, 1))
    if predicate := _PREDICATE.fullmatch(text):
        return Operand(text, PREDICATE, () if text.endswith("T") else (predicate[1],))
    if "[" in text:
        sort = MATRICES if text.startswith("gdesc") else ADDRESS
        return Operand(text, sort, registers_of(text, sort, 1))
    return Operand(text, ALL_PREDICATES if text in ("PR", "UPR") or text.startswith("PR.") else OTHER, ())


@lru_cache(maxsize=1 << 16)
def registers_of(text: str, sort: str, width: int) -> tuple[str, ...]:
    if sort == REGISTER and (register := _REGISTER.match(text)):
        return _group(register[1], register[2], 2 if ".F32x2" in text or ".64" in text else width)
    registers: list[str] = []
    for prefix, bank, number, suffix in _ADDRESS_REGISTER.findall(text):
        if sort == MATRICES:
            # A negative width takes the upper half: with A in registers, only B's descriptor is read.
            registers += _group(bank, number, 4)[width:] if width < 0 else _group(bank, number, max(width, 2))
        elif prefix in ("desc", "cx", "idesc") or suffix == ".64":
            registers += _group(bank, number, 1 if prefix == "idesc" else 2)
        else:
            registers += _group(bank, number, 1 if suffix == ".U32" else width)
    return tuple(registers)


@lru_cache(maxsize=1 << 12)
def _group(bank: str, first: str, width: int) -> tuple[str, ...]:
    if first == "Z":
        return ()
    return tuple(f"{bank}{int(first) + offset}" for offset in range(min(width, _WIDEST_GROUP)))


def selected_predicates(bank: str, mask: str) -> tuple[str, ...]:
    bits = int(mask, 16) if INTEGER.fullmatch(mask) else 0x7F
    return tuple(f"{bank}{number}" for number in range(7) if bits >> number & 1)


def roles(mnemonic: str, sorts: str) -> OperandRoles:
    opcode, *modifiers = mnemonic.split(".")
    results = _result_count(opcode, sorts)
    family = table.FAMILIES.get(opcode, Family.UNKNOWN)
    result_width, source_widths = operand_widths(opcode, tuple(modifiers), family)
    widths, position = [], 0
    for index, sort in enumerate(sorts):
        if sort == REGISTER:
            widths.append(
                result_width if index < results else source_widths[min(position, len(source_widths) - 1)]
            )
        elif sort == ADDRESS:
            widths.append(_address_width(opcode, modifiers, sorts[:index].count(ADDRESS)))
        else:
            widths.append((-2 if position else 4) if sort == MATRICES and opcode.endswith("GMMA") else 1)
        position += index >= results and sort != PREDICATE and not (sort == MATRICES and position)
    return OperandRoles(results, tuple(widths))


def _address_width(opcode: str, modifiers: list[str], earlier_addresses: int) -> int:
    if opcode == "LDGSTS" and not earlier_addresses:
        return 1  # the shared-memory side
    if opcode.startswith(("UTMA", "UBLK")):
        dimensions = next((int(each[0]) for each in modifiers if re.fullmatch(r"[1-5]D", each)), 0)
        # The first group holds the shared address, a load's barrier, and then the coordinates.
        return (
            2 if earlier_addresses or not dimensions else dimensions + (1 if opcode in _TENSOR_STORES else 2)
        )
    if opcode.startswith("UTC") and opcode.endswith("MMA"):
        return 2 if earlier_addresses >= 3 else 1  # the scale factors of A and B
    return 2 if "E" in modifiers else 1


def _result_count(opcode: str, sorts: str) -> int:
    if opcode in table.RESULT_COUNTS:
        return min(table.RESULT_COUNTS[opcode], len(sorts))
    if opcode in table.VOTES:
        return max(0, len(sorts) - 1)
    rest = sorts.lstrip(PREDICATE)
    if rest.startswith(REGISTER):
        rest = rest[1:]
        if opcode in table.CARRY_OUT:
            rest = rest.lstrip(PREDICATE)
        elif opcode in table.TWO_RESULTS:
            rest = rest.removeprefix(REGISTER)
    return len(sorts) - len(rest)
