"""The text of one SASS instruction, decoded into what it reads and writes."""

import re
from functools import lru_cache

from xbackend.isa import sass_opcodes as table
from xbackend.isa.instruction import Family, Lane, Operation, Transfer
from xbackend.isa.sass_widths import access_bits, operand_widths

_HEAD = re.compile(r"(?:@(!?)(U?P[0-7T]) )?([A-Z][A-Z0-9_]{1,19})((?:\.[A-Za-z0-9_]+)*+)(?: (.*))?")
_PREDICATE = re.compile(r"!?(U?P[0-7T])")
_REGISTER = re.compile(r"[-~|!]{0,2}(U?R)(\d{1,3}|Z)\b")
_ADDRESS_REGISTER = re.compile(r"(?:(\w{1,8})\[|[\[+])(U?R)(\d{1,3})\b(\.\w+)?")
_INTEGER = re.compile(r"-?0x[0-9a-f]{1,16}")
_LABEL = re.compile(r"`\((.+)\)")
_ANNOTATION = re.compile(r'\(\*"?([^*]{0,4096})\*\)')
_SCHEDULING = re.compile(r" [&?][A-Za-z].*")
_ZEROS = ("RZ", "URZ", "-RZ", "-URZ", "SRZ")
_CLOCKS = ("SR_CLOCK", "SR_GLOBALTIMER")
_DESCRIPTOR_WIDTHS = {"desc": 2, "gdesc": 4}


@lru_cache(maxsize=1 << 16)
def decode(text: str) -> Operation | None:
    """Decode `@P0 FADD R1, R2, R3`, written with single spaces. None if it is no instruction."""
    listed_targets: tuple[str, ...] = ()
    if "(*" in text:
        for note in _ANNOTATION.findall(text):
            if note.startswith("BRANCH_TARGETS"):
                listed_targets = tuple(note.strip('"').removeprefix("BRANCH_TARGETS").strip().split(","))
        text = _ANNOTATION.sub("", text).rstrip()
    if "&" in text or "?" in text:
        text = _SCHEDULING.sub("", text)
    head = _HEAD.fullmatch(text)
    if head is None:
        return None
    negated, guard, opcode, suffix, rest = head.groups()
    modifiers = tuple(suffix.split(".")[1:])
    operands = _split(rest) if rest else ()
    family = table.FAMILIES.get(opcode, Family.UNKNOWN)
    results = _result_count(opcode, operands)
    defs, uses = _registers(opcode, modifiers, family, operands, results)
    name, family = _meaning(opcode, modifiers, family, operands[results:])
    transfer = table.TRANSFERS.get(opcode, Transfer.NEXT)
    always = guard is None or guard.endswith("T")
    space = table.SPACES.get(opcode)
    return Operation(
        text=text,
        opcode=opcode,
        modifiers=modifiers,
        operands=operands,
        name=name,
        family=family,
        defs=defs,
        uses=uses,
        results=results,
        guard=None if always else guard,
        never_runs=always and bool(negated),
        uniform=opcode in table.UNIFORM,
        lanes=_lanes(defs, operands[results:]) if opcode in table.PACKED else (),
        transfer=transfer,
        conditional=not always or (transfer is not Transfer.NEXT and _has_condition(modifiers, operands)),
        targets=listed_targets or _targets(transfer, operands),
        space=space,
        bits=access_bits(opcode, modifiers) if space else 0,
        increment=_increment(name, modifiers, operands[results:]),
    )


def _split(rest: str) -> tuple[str, ...]:
    # A demangled call target holds commas of its own.
    before, tick, label = rest.partition("`")
    operands = [operand for part in before.split(",") if (operand := part.strip().replace(".reuse", ""))]
    return (*operands, tick + label) if tick else tuple(operands)


def _result_count(opcode: str, operands: tuple[str, ...]) -> int:
    if opcode in table.RESULT_COUNTS:
        return min(table.RESULT_COUNTS[opcode], len(operands))
    if opcode in table.VOTES:
        return max(0, len(operands) - 1)
    count = _after_predicates(operands, 0)
    if count < len(operands) and _REGISTER.match(operands[count]):
        count += 1
        if opcode in table.CARRY_OUT:
            count = _after_predicates(operands, count)
        elif count < len(operands) and _has_second_result(opcode, operands[count]):
            count += 1
    return count


def _has_second_result(opcode: str, operand: str) -> bool:
    return opcode in ("LDG", "TEX", "TLD", "TLD4", "TXD") and _REGISTER.match(operand) is not None


def _after_predicates(operands: tuple[str, ...], start: int) -> int:
    while start < len(operands) and _PREDICATE.fullmatch(operands[start]):
        start += 1
    return start


@lru_cache(maxsize=8192)
def _group(bank: str, first: str, width: int) -> tuple[str, ...]:
    return () if first == "Z" else tuple(f"{bank}{int(first) + offset}" for offset in range(width))


def _registers(
    opcode: str, modifiers: tuple[str, ...], family: Family, operands: tuple[str, ...], results: int
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    result_width, source_widths = operand_widths(opcode, modifiers, family)
    defs: list[str] = []
    uses: list[str] = []
    position = 0
    for index, operand in enumerate(operands):
        written = index < results
        if register := _REGISTER.match(operand):
            width = result_width if written else source_widths[min(position, len(source_widths) - 1)]
            if ".F32x2" in operand or ".64" in operand:
                width = 2
            (defs if written else uses).extend(_group(register[1], register[2], width))
        elif predicate := _PREDICATE.fullmatch(operand):
            if not operand.endswith("T"):
                (defs if written else uses).append(predicate[1])
            continue
        elif "[" in operand:
            uses.extend(
                _address_registers(operand, wide=_has_wide_address(opcode, modifiers, operands, index))
            )
            if operand.startswith("gdesc") and position > 0:
                continue
        elif operand in ("PR", "UPR"):
            (defs if index == 0 else uses).extend(_selected_predicates(operand[:-1], operands[-1]))
        position += not written
    if opcode in ("R2P", "UR2UP") and not defs:
        defs.extend(_selected_predicates("P", operands[-1] if operands else ""))
    return tuple(defs), tuple(dict.fromkeys(uses))


def _has_wide_address(opcode: str, modifiers: tuple[str, ...], operands: tuple[str, ...], index: int) -> bool:
    shared_side = opcode == "LDGSTS" and not any("[" in operand for operand in operands[:index])
    return "E" in modifiers and not shared_side


def _address_registers(operand: str, wide: bool) -> list[str]:
    registers: list[str] = []
    for prefix, bank, number, suffix in _ADDRESS_REGISTER.findall(operand):
        if prefix in _DESCRIPTOR_WIDTHS:
            width = _DESCRIPTOR_WIDTHS[prefix]
        else:
            width = 2 if suffix == ".64" or prefix == "cx" or (wide and suffix != ".U32") else 1
        registers.extend(_group(bank, number, width))
    return registers


def _selected_predicates(bank: str, mask: str) -> list[str]:
    bits = int(mask, 16) if _INTEGER.fullmatch(mask) else 0x7F
    return [f"{bank}{number}" for number in range(7) if bits >> number & 1]


def _meaning(
    opcode: str, modifiers: tuple[str, ...], family: Family, sources: tuple[str, ...]
) -> tuple[str, Family]:
    """See through the spellings that ptxas picks to balance its pipes."""
    name = table.NAMES.get(opcode, opcode)
    zero_product = len(sources) >= 3 and sources[0] in _ZEROS and sources[1] in _ZEROS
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


def _lanes(defs: tuple[str, ...], sources: tuple[str, ...]) -> tuple[Lane, ...]:
    if len(defs) != 2:
        return ()
    halves: tuple[list[str], list[str]] = ([], [])
    for operand in sources:
        if register := _REGISTER.match(operand):
            group = _group(register[1], register[2], 2 if ".F32x2" in operand else 1)
            ordered = group[::-1] if "LO_HI" in operand else group
            halves[0].extend(ordered[:1])
            halves[1].extend(ordered[-1:])
    return tuple(Lane((result,), tuple(uses)) for result, uses in zip(defs, halves, strict=True))


def _has_condition(modifiers: tuple[str, ...], operands: tuple[str, ...]) -> bool:
    on_predicate = any(_PREDICATE.fullmatch(operand) and operand != "PT" for operand in operands)
    return on_predicate or "DIV" in modifiers or "CONV" in modifiers


def _targets(transfer: Transfer, operands: tuple[str, ...]) -> tuple[str, ...]:
    if transfer not in (Transfer.BRANCH, Transfer.CALL) or not operands:
        return ()
    last = operands[-1]
    if label := _LABEL.fullmatch(last):
        return (label[1],)
    return (hex(int(last, 16)),) if _INTEGER.fullmatch(last) else (last,)


def _increment(name: str, modifiers: tuple[str, ...], sources: tuple[str, ...]) -> int | None:
    if name != "IADD3" or "X" in modifiers or "IADD" in modifiers:
        return None
    terms = [source for source in sources if source not in _ZEROS]
    constants = [int(term, 16) for term in terms if _INTEGER.fullmatch(term)]
    if len(terms) != 2 or len(constants) != 1 or not any(term.startswith(("R", "UR")) for term in terms):
        return None
    value = constants[0]
    # VIADD prints -1 as 0xffffffff.
    return value - (1 << 32) if 1 << 31 <= value < 1 << 32 else value
