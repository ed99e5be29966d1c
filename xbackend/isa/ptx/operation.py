"""The text of one PTX instruction, decoded into what it reads and writes."""

import re
from collections.abc import Callable

from xbackend.isa.instruction import Family, Lane, Operation, Space, Transfer
from xbackend.isa.ptx import opcodes as table

_HEAD = re.compile(r"(?:@ ?(!?)([%\w$]+) )?([a-z][a-z0-9]{1,23})((?:\.[\w:]+)*+) ?(.*)")
PTX_NAME = re.compile(r"(?<![\w.$%])[%A-Za-z_$][\w$]*")
_INTEGER = re.compile(r"-?(?:0|[1-9]\d{0,19}|0[xX][0-9a-fA-F]{1,16})")
_CLOCKS = ("%clock", "%globaltimer")

# Maps a name to its register (two for a 64-bit one), or to nothing if it is no register.
Resolve = Callable[[str], tuple[str, ...]]


def decode(text: str, resolve: Resolve) -> Operation | None:
    """Decode `@%p1 add.f32 %f1, %f2, %f3`, written with single spaces. None if it is no instruction."""
    head = _HEAD.fullmatch(text)
    if head is None:
        return None
    negated, guard, opcode, suffix, rest = head.groups()
    modifiers = tuple(suffix.split(".")[1:])
    operands = _split(rest)
    types = [modifier for modifier in modifiers if modifier in table.TYPE_BITS]
    family = _family(opcode, types, operands)
    writes = bool(operands) and not operands[0].startswith("[")
    results = int(writes and (opcode not in table.NO_RESULT or "red" in modifiers))
    groups = [tuple(r for name in PTX_NAME.findall(operand) for r in resolve(name)) for operand in operands]
    defs = groups[0] if results else ()
    # wgmma accumulates into its result.
    uses = tuple(dict.fromkeys(r for group in groups[0 if opcode == "wgmma" else results :] for r in group))
    transfer = table.TRANSFERS.get(opcode, Transfer.NEXT)
    name = _name(opcode, suffix, family)
    space = _space(opcode, modifiers, family)
    packed = (opcode == "mov" or "f32x2" in types) and len(defs) == 2
    return Operation(
        text=text,
        mnemonic=opcode + suffix,
        opcode=opcode,
        modifiers=modifiers,
        operands=operands,
        name=name,
        family=family,
        defs=defs,
        uses=uses,
        results=results,
        guard=(resolve(guard) or (guard,))[0] if guard else None,
        guard_negated=bool(negated),
        lanes=_lanes(defs, groups[1:]) if packed else (),
        transfer=transfer,
        conditional=guard is not None,
        targets=operands[-1:] if transfer in (Transfer.BRANCH, Transfer.INDIRECT) else (),
        space=space,
        bits=_bits(opcode, modifiers, types, operands) if space else 0,
    )


def _split(rest: str) -> tuple[str, ...]:
    operands: list[str] = []
    pending: list[str] = []
    depth = 0
    for part in rest.split(","):
        pending.append(part)
        depth += sum(map(part.count, "{[(")) - sum(map(part.count, "}])"))
        if depth <= 0:
            operands.append(",".join(pending).strip())
            pending = []
    return tuple(filter(None, (*operands, ",".join(pending).strip())))


def _family(opcode: str, types: list[str], operands: tuple[str, ...]) -> Family:
    kind = types[-1] if types else ""
    if opcode in table.ARITHMETIC:
        return Family.PREDICATE if kind == "pred" else table.FLOAT_FAMILIES.get(kind, Family.INTEGER)
    if opcode == "mov" and operands and operands[-1].startswith(_CLOCKS):
        return Family.CLOCK
    family = table.FAMILIES.get(opcode, Family.UNKNOWN)
    return Family.FP64 if family is Family.SPECIAL and kind == "f64" else family


def _name(opcode: str, suffix: str, family: Family) -> str:
    if family is Family.ASYNC_COPY:
        return next((name for name, form in table.COPY_NAMES.items() if form.match(opcode + suffix)), opcode)
    return table.NAMES.get((opcode, family), opcode)


def _space(opcode: str, modifiers: tuple[str, ...], family: Family) -> Space | None:
    spaces = [
        table.SPACES[name] for modifier in modifiers if (name := modifier.split("::")[0]) in table.SPACES
    ]
    if family in (Family.LOAD, Family.STORE, Family.ATOMIC):
        return spaces[0] if spaces else Space.GENERIC
    return Space.GLOBAL if opcode == "cp" and ("ca" in modifiers or "cg" in modifiers) else None


def _bits(opcode: str, modifiers: tuple[str, ...], types: list[str], operands: tuple[str, ...]) -> int:
    if opcode == "cp":
        return 8 * int(operands[2], 0) if len(operands) > 2 and _INTEGER.fullmatch(operands[2]) else 0
    count = next((int(m[1]) for m in modifiers if m in ("v2", "v4", "v8", "x2", "x4")), 1)
    return count * (32 if opcode.endswith("matrix") or not types else table.TYPE_BITS[types[-1]])


def _lanes(defs: tuple[str, ...], sources: list[tuple[str, ...]]) -> tuple[Lane, ...]:
    if any(len(group) not in (0, 2) for group in sources):
        return ()
    return tuple(Lane((defs[half],), tuple(group[half] for group in sources if group)) for half in (0, 1))
