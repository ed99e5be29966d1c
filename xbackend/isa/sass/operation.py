"""The text of one SASS instruction, decoded into what it reads and writes."""

import re
from functools import lru_cache
from typing import NamedTuple

from xbackend.isa.instruction import Family, Lane, Operation, Space, Transfer
from xbackend.isa.sass import opcodes as table
from xbackend.isa.sass.operands import (
    ALL_PREDICATES,
    INTEGER,
    PREDICATE,
    REGISTER,
    parse_operand,
    registers_of,
    roles,
    selected_predicates,
)
from xbackend.isa.sass.widths import access_bits

ZEROS = ("RZ", "URZ", "-RZ", "-URZ", "SRZ")
_MNEMONIC = re.compile(r"[A-Z][A-Z0-9_]{1,19}(?:\.[A-Za-z0-9_]{1,40}){0,20}")
_GUARD = re.compile(r"@(!?)(U?P[0-7T])")
_LABEL = re.compile(r"`\((.+)\)")
_ANNOTATION = re.compile(r'\(\*"?([^*]{0,4096})\*\)')
_SCHEDULING = re.compile(r" [&?][A-Za-z].*")
_CLOCKS = ("SR_CLOCK", "SR_GLOBALTIMER")
_MOST_OPERANDS = 16
# Opcodes that ptxas also uses to do another one's work.
_MULTI_PURPOSE = table.words("IMAD UIMAD HFMA2 HADD2 CS2R CS2UR S2R S2UR")


class _Mnemonic(NamedTuple):
    opcode: str
    modifiers: tuple[str, ...]
    name: str
    family: Family
    space: Space | None
    bits: int
    transfer: Transfer


@lru_cache(maxsize=1 << 13)
def _parse_mnemonic(mnemonic: str) -> _Mnemonic | None:
    if not _MNEMONIC.fullmatch(mnemonic):
        return None
    opcode, *rest = mnemonic.split(".")
    modifiers, space = tuple(rest), table.SPACES.get(opcode)
    return _Mnemonic(
        opcode=opcode,
        modifiers=modifiers,
        name=table.NAMES.get(opcode, opcode),
        family=table.FAMILIES.get(opcode, Family.UNKNOWN),
        space=space,
        bits=access_bits(opcode, modifiers) if space else 0,
        transfer=table.TRANSFERS.get(opcode, Transfer.NEXT),
    )


@lru_cache(maxsize=1 << 17)
def decode(written: str) -> Operation | None:
    """Decode `@P0 FADD R1, R2, R3`. None if it is no instruction."""
    text = " ".join(written.split())
    if "(*" in text or "&" in text or "?" in text:
        return _decode_annotated(text)
    mnemonic, _, rest = text.partition(" ")
    guard = _GUARD.fullmatch(mnemonic) if text.startswith("@") else None
    if guard:
        mnemonic, _, rest = rest.partition(" ")
    facts = _parse_mnemonic(mnemonic)
    parts = _split(rest) if "`" in rest else rest.split(",")
    if facts is None or len(parts) > _MOST_OPERANDS:
        return None
    opcode, modifiers, name, family, space, bits, transfer = facts
    operands, sorts, groups = zip(*map(parse_operand, parts), strict=True) if rest else ((), (), ())
    results, widths = roles(mnemonic, "".join(sorts))
    if widths:
        groups = tuple(
            [
                registers_of(operands[index], sorts[index], width) if width != 1 else groups[index]
                for index, width in enumerate(widths)
            ]
        )
    defs: tuple[str, ...] = sum(groups[:results], ())
    uses: tuple[str, ...] = sum(groups[results:], ())
    if ALL_PREDICATES in sorts:
        selected = selected_predicates("UP" if "UPR" in operands else "P", operands[-1])
        defs, uses = (selected, uses) if sorts[0] == ALL_PREDICATES else (defs, uses + selected)
    if opcode in _MULTI_PURPOSE:
        name, family = _true_name_and_family(name, modifiers, family, operands[results:])
    op = Operation(
        text, mnemonic, opcode, modifiers, operands, name, family, defs, uses, results, space, bits, transfer,
        opcode in table.UNIFORM,
    )  # fmt: skip
    if guard or transfer is not Transfer.NEXT or opcode in table.PACKED:
        return _with_rare_fields(op, guard, sorts)
    return op


def _with_rare_fields(op: Operation, guard: re.Match[str] | None, sorts: tuple[str, ...]) -> Operation:
    negated, predicate = (bool(guard[1]), guard[2]) if guard else (False, "PT")
    always = predicate.endswith("T")
    conditional, targets = not always, ()  # type: bool, tuple[str, ...]
    if op.transfer is not Transfer.NEXT:
        on_predicate = any(
            sort == PREDICATE and each != "PT" for sort, each in zip(sorts, op.operands, strict=True)
        )
        conditional = conditional or on_predicate or "DIV" in op.modifiers or "CONV" in op.modifiers
        targets = _targets(op)
    lanes = _lanes(op) if op.opcode in table.PACKED else ()
    rare = (None if always else predicate, negated, always and negated, conditional, targets, lanes, False)
    return Operation._make(op[: -len(rare)] + rare)


def _decode_annotated(text: str) -> Operation | None:
    notes = _ANNOTATION.findall(text)
    bare = _SCHEDULING.sub("", _ANNOTATION.sub("", text))
    # What is left of these marks belongs to a label, or to no instruction at all.
    op = decode(bare.replace("(*", "( *").replace("&", "").replace("?", ""))
    if op is None:
        return None
    for note in notes:
        if note.startswith("BRANCH_TARGETS"):
            op = op._replace(targets=tuple(note.strip('"').removeprefix("BRANCH_TARGETS").strip().split(",")))
        elif note.startswith("SpillRefill"):
            op = op._replace(spills=True)
    return op


def _split(rest: str) -> list[str]:
    # A demangled call target holds commas of its own.
    before, tick, label = rest.partition("`")
    return [*filter(str.strip, before.split(",")), tick + label]


def _true_name_and_family(
    name: str, modifiers: tuple[str, ...], family: Family, sources: tuple[str, ...]
) -> tuple[str, Family]:
    """What an instruction really does. ptxas balances its pipes with spellings such as IMAD.MOV."""
    zero_product = len(sources) >= 3 and sources[0] in ZEROS and sources[1] in ZEROS
    if name == "IMAD" and "X" not in modifiers:
        if "MOV" in modifiers or zero_product:
            # With a negated source it subtracts from zero.
            negates = bool(sources) and sources[-1].startswith(("-R", "-UR", "-c"))
            return ("IADD3", family) if negates else ("MOV", Family.MOVE)
        if "IADD" in modifiers:
            return "IADD3", family
    if (name == "HFMA2" and zero_product) or sources == ("SRZ",):
        return "MOV", Family.MOVE
    if name == "HADD2" and "F32" in modifiers:
        return "F2F", Family.CONVERT
    if family is Family.SYSTEM and sources and sources[0].startswith(_CLOCKS):
        return name, Family.CLOCK
    return name, family


def _lanes(op: Operation) -> tuple[Lane, ...]:
    if len(op.defs) != 2:
        return ()
    halves: tuple[list[str], list[str]] = ([], [])
    for operand in map(parse_operand, op.sources):
        if operand.sort == REGISTER:
            ordered = operand.registers[::-1] if "LO_HI" in operand.text else operand.registers
            halves[0].extend(ordered[:1])
            halves[1].extend(ordered[-1:])
    return tuple(Lane((result,), tuple(uses)) for result, uses in zip(op.defs, halves, strict=True))


def _targets(op: Operation) -> tuple[str, ...]:
    if op.transfer not in (Transfer.BRANCH, Transfer.CALL) or not op.operands:
        return ()
    last = op.operands[-1]
    if label := _LABEL.fullmatch(last):
        return (label[1],)
    return (hex(int(last, 16)),) if INTEGER.fullmatch(last) else (last,)
