"""The text of one SASS instruction, decoded into what it reads and writes."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from xbackend.isa.instruction import Family, Lane, Operation, Space, Transfer
from xbackend.isa.sass import opcodes as table
from xbackend.isa.sass.operands import (
    ALL_PREDICATES,
    INTEGER,
    OTHER,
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
# Each guard's predicate, and whether it is negated.
_GUARDS = {
    f"@{sign}{bank}{number}": (f"{bank}{number}", sign == "!")
    for sign in ("", "!")
    for bank in ("P", "UP")
    for number in "01234567T"
}
_LABEL = re.compile(r"`\((.+)\)")
_ANNOTATION = re.compile(r'\(\*"?([^*]{0,4096})\*\)')
_SCHEDULING = re.compile(r" [&?][A-Za-z].*")
_CLOCKS = ("SR_CLOCK", "SR_GLOBALTIMER")
_MOST_OPERANDS = 16
# Opcodes that ptxas also uses to do another one's work.
_MULTI_PURPOSE = table.words("IMAD UIMAD HFMA2 HADD2 CS2R CS2UR S2R S2UR")


@dataclass(frozen=True, slots=True)
class _Form:
    """What a mnemonic and the sorts of its operands say, whichever registers those name."""

    mnemonic: str
    opcode: str
    modifiers: tuple[str, ...]
    name: str
    family: Family
    results: int
    # The index and the width of each operand that may name registers.
    layout: tuple[tuple[int, int], ...]
    space: Space | None
    bits: int
    transfer: Transfer
    uniform: bool
    # Whether the operands themselves say more.
    is_special: bool


@lru_cache(maxsize=1 << 13)
def _form(mnemonic: str, sorts: str) -> _Form | None:
    if not _MNEMONIC.fullmatch(mnemonic):
        return None
    opcode, *rest = mnemonic.split(".")
    modifiers, space = tuple(rest), table.SPACES.get(opcode)
    results, widths = roles(mnemonic, sorts)
    return _Form(
        mnemonic=mnemonic,
        opcode=opcode,
        modifiers=modifiers,
        name=table.NAMES.get(opcode, opcode),
        family=table.FAMILIES.get(opcode, Family.UNKNOWN),
        results=results,
        layout=tuple((index, width) for index, width in enumerate(widths) if sorts[index] != OTHER),
        space=space,
        bits=access_bits(opcode, modifiers) if space else 0,
        transfer=table.TRANSFERS.get(opcode, Transfer.NEXT),
        uniform=opcode in table.UNIFORM,
        is_special=opcode in table.TRANSFERS or opcode in table.PACKED or ALL_PREDICATES in sorts,
    )


@lru_cache(maxsize=1 << 17)
def decode(written: str) -> Operation | None:
    """Decode `@P0 FADD R1, R2, R3`. None if it is no instruction."""
    text = written.strip()
    if "  " in text or not text.isprintable():
        text = " ".join(text.split())
    if "(*" in text or "&" in text or "?" in text:
        return _decode_annotated(text)
    mnemonic, _, rest = text.partition(" ")
    if guard := _GUARDS.get(mnemonic):
        mnemonic, _, rest = rest.partition(" ")
    parts = _split(rest) if "`" in rest else rest.split(",") if rest else ()
    if len(parts) > _MOST_OPERANDS:
        return None
    operands, texts, sorts = [], [], ""
    for part in parts:
        operands.append(operand := parse_operand(part))
        texts.append(operand.text)
        sorts += operand.sort
    if (form := _form(mnemonic, sorts)) is None:
        return None
    defs = uses = ()  # type: tuple[str, ...]
    for index, width in form.layout:
        operand = operands[index]
        registers = operand.registers if width == 1 else registers_of(operand.text, operand.sort, width)
        if index < form.results:
            defs += registers
        else:
            uses += registers
    op = Operation(
        text, form.mnemonic, form.opcode, form.modifiers, tuple(texts), form.name, form.family, defs, uses,
        form.results, form.space, form.bits, form.transfer, form.uniform,
    )  # fmt: skip
    if form.opcode in _MULTI_PURPOSE:
        op.name, op.family = _true_name_and_family(form.name, form.modifiers, form.family, op.sources)
    if guard:
        predicate, op.guard_negated = guard
        if predicate[-1] == "T":
            op.never_runs = op.guard_negated
        else:
            op.guard, op.conditional = predicate, True
    if form.is_special:
        _fill_special_fields(op, sorts)
    return op


def _fill_special_fields(op: Operation, sorts: str) -> None:
    if ALL_PREDICATES in sorts:
        selected = selected_predicates("UP" if "UPR" in op.operands else "P", op.operands[-1])
        op.defs, op.uses = (
            (selected, op.uses) if sorts[0] == ALL_PREDICATES else (op.defs, op.uses + selected)
        )
    if op.opcode in table.TRANSFERS:
        on_predicate = PREDICATE in sorts and any(
            sort == PREDICATE and each != "PT" for sort, each in zip(sorts, op.operands, strict=True)
        )
        op.conditional = op.conditional or on_predicate or "DIV" in op.modifiers or "CONV" in op.modifiers
        op.targets = _targets(op)
    if op.opcode in table.PACKED:
        op.lanes = _lanes(op)


def _decode_annotated(text: str) -> Operation | None:
    notes = _ANNOTATION.findall(text)
    bare = _SCHEDULING.sub("", _ANNOTATION.sub("", text))
    # What is left of these marks belongs to a label, or to no instruction at all.
    op = decode(bare.replace("(*", "( *").replace("&", "").replace("?", ""))
    if op is None:
        return None
    for note in notes:
        if note.startswith("BRANCH_TARGETS"):
            op = replace(op, targets=tuple(note.strip('"').removeprefix("BRANCH_TARGETS").strip().split(",")))
        elif note.startswith("SpillRefill"):
            op = replace(op, spills=True)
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
