"""A kernel's parameter that every thread copies to its stack."""

from collections.abc import Iterator

from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import Finding
from xbackend.analysis.hazards.local_memory import local_accesses, local_array, slot_words
from xbackend.isa.constant_bank import parameter_number, parameter_offset
from xbackend.isa.instruction import Family, Operation, Transfer
from xbackend.isa.semantics import address_registers

# The fewest bytes that count as a copy. It takes more to be sure without a table of parameters, and more
# again beside a call of printf, whose arguments are stored in the same way.
_LEAST_BYTES, _LEAST_WITHOUT_TABLE, _LEAST_BESIDE_PRINTF = 12, 32, 64


def parameter_copy(code: Code) -> Finding | None:
    stores = [] if code.is_ptx else [p for p in local_accesses(code) if code.ops[p].family is Family.STORE]
    # A copy keeps one distance between each word's place in the parameter and in the frame.
    copies: dict[tuple[int, int | None], dict[int, int]] = {}
    for position in stores:
        for slot, operand in _words_from_parameters(code, position):
            distance = (parameter_offset(code.function, operand) or 0) - 4 * slot
            copies.setdefault((distance, parameter_number(code.function, operand)), {})[slot] = position
    least = _least_bytes(code) if copies else 0
    words = {
        slot: position
        for copy in copies.values()
        if 4 * len(copy) >= least
        for slot, position in copy.items()
    }
    running = (
        {p for p in code.positions(Family.LOAD) if _reads_at_an_offset(code.ops[p])} if stores else set()
    )
    looped = [position for position in stores if running and _copies_in_a_loop(code, position, running)]
    if not (words or looped):
        return None
    found = sorted({*words.values(), *looped})
    others = (slot_words(code.ops[position]) for position in stores if position not in found)
    is_changed = any(slots is None or not words.keys().isdisjoint(slots) for slots in others)
    size = "a struct parameter" if looped else f"{4 * len(words)} bytes of a struct parameter"
    return Finding(f"each thread copies {size} to local memory", found, ("changed",) if is_changed else ())


def own_local_array(code: Code) -> Finding | None:
    """A local array, unless the only thing on the stack is a parameter's copy."""
    found = local_array(code)
    copy = parameter_copy(code) if found else None
    stores = (p for p in local_accesses(code) if code.ops[p].family is Family.STORE)
    return None if copy and set(copy.positions).issuperset(stores) else found


def _least_bytes(code: Code) -> int:
    calls = (code.ops[position] for position in code.positions(Family.CONTROL))
    if any(op.transfer is Transfer.CALL and "ABS" in op.modifiers for op in calls):
        return _LEAST_BESIDE_PRINTF
    return _LEAST_BYTES if code.function.parameters else _LEAST_WITHOUT_TABLE


def _data_registers(code: Code, store: int) -> list[str]:
    op = code.ops[store]
    return list(op.uses[len(address_registers(op)) :])


def _words_from_parameters(code: Code, store: int) -> Iterator[tuple[int, str]]:
    """Each stack slot that this store fills with a word of a parameter, and that word's operand."""
    definitions = code.definitions
    if not (slots := slot_words(code.ops[store])):
        return
    for slot, register in zip(slots, _data_registers(code, store), strict=False):
        # Most stored values are results of long arithmetic, which need not be followed.
        copies = definitions.slice(definitions.reaching(register, store), lambda op: op.name == "MOV")
        if not any("c[0x0]" in code.ops[each].text for each in copies):
            continue
        value = code.symbolic_lanes.read(register, store)
        if len(value.terms) == 1 and not (value.offset or value.lanes) and value.terms[0][1] == 1:
            operand = value.terms[0][0].origin
            if parameter_offset(code.function, operand) is not None:
                yield slot, operand


def _reads_at_an_offset(op: Operation) -> bool:
    return op.name in ("LDC", "LDCU") and bool(op.uses) and "c[0x0]" in op.text


def _copies_in_a_loop(code: Code, store: int, running: set[int]) -> bool:
    """A large struct is copied by a loop that reads the parameters at a running offset."""
    if slot_words(code.ops[store]) or not code.flow.loop_at(store):
        return False
    loads = code.definitions.producers(store, _data_registers(code, store))
    return bool(loads) and running.issuperset(loads)
