"""Values that live in local memory instead of registers."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import Finding, finding, outside_slow_paths
from xbackend.isa.instruction import GLOBAL_SPACES, Family, Operation, Space, Transfer
from xbackend.isa.sass.operands import STACK_POINTER
from xbackend.isa.semantics import address_registers
from xbackend.model.arch import ALL_REGISTERS, MOST_REGISTERS
from xbackend.model.words import count

_STACK_SLOT = re.compile(r"\[R1(?:\+(-?0x[0-9a-f]+))?\]")
_OFFSET_OPERATIONS = ("MOV", "IADD3", "cvt")
# Code that spills at its limit leaves no more than these few unused.
_SPARE_REGISTERS = 7


def local_accesses(code: Code) -> list[int]:
    ops, local = code.ops, Space.LOCAL
    return [
        position for position in code.positions(Family.LOAD, Family.STORE) if ops[position].space is local
    ]


def _is_computed(code: Code, position: int) -> bool:
    """Whether the address is anything but the frame's base plus constants."""
    definitions = code.definitions
    pending = [(register, position) for register in address_registers(code.ops[position])]
    for _ in range(64):
        if not pending:
            return False
        register, reader = pending.pop()
        if register == STACK_POINTER:
            continue
        writers = definitions.reaching(register, reader)
        if len(writers) > 1:
            return True
        for writer in writers:
            op = code.ops[writer]
            # Any constant operand other than the stack's base is a kernel parameter.
            from_parameter = any(
                source.startswith("c[") and not _is_stack_base(source) for source in op.sources
            )
            if (
                op.name not in _OFFSET_OPERATIONS
                or from_parameter
                or op.sources[0].startswith(("%tid", "%ctaid"))
            ):
                return not _is_stack_base(op.sources[0] if op.sources else "")
            pending += [(use, writer) for use in op.uses if not use.endswith(".hi")]
    return True


def _is_stack_base(operand: str) -> bool:
    return operand in ("c[0x0][0x20]", "c[0x0][0x28]", "c[0x0][0x2f8]", "c[0x0][0x37c]")


def _indexed_accesses(code: Code, accesses: list[int]) -> Iterator[int]:
    unfixed = [position for position in accesses if not slot_words(code.ops[position])]
    return (position for position in outside_slow_paths(code, unfixed) if _is_computed(code, position))


def local_array(code: Code) -> Finding | None:
    found = list(_indexed_accesses(code, local_accesses(code)))
    return finding("an array with a run-time index lives in local memory", found)


def spill(code: Code) -> Finding | None:
    accesses = [] if code.is_ptx else local_accesses(code)
    spills = [position for position in accesses if code.ops[position].spills] or _spills_by_slot(
        code, accesses
    )
    hot = _on_hot_path(code, spills) if spills else []
    if not hot:
        return None
    stores = sum(code.ops[position].family is Family.STORE for position in hot)
    where = "in a loop" if code.flow.loop_at(hot[0]) else "on the main path"
    traffic = f"{count(stores, 'store')} and {count(len(hot) - stores, 'load')}"
    message = f"registers spill to the stack {where}: {traffic}"
    highest = max((int(each[1:]) for each in code.definitions.written if each[0] == "R"), default=0)
    return Finding(message, hot, register_ceiling(highest + 1, code.block), severity=len(hot))


def register_ceiling(registers: int, block: Sequence[int]) -> tuple[str, ...]:
    """The cause of a spill if the thread is at a hardware limit on registers, which no option can lift."""
    if registers + _SPARE_REGISTERS >= MOST_REGISTERS:
        return ("most registers",)
    return (
        ("full block",)
        if block and (registers + _SPARE_REGISTERS) * math.prod(block) >= ALL_REGISTERS
        else ()
    )


@lru_cache(maxsize=1 << 12)
def slot_words(op: Operation) -> range | None:
    """The indices of the stack words that an access at a fixed offset covers, or None for any other."""
    for operand in op.operands if op.bits >= 32 else ():
        if slot := _STACK_SLOT.fullmatch(operand):
            first = int(slot[1] or "0", 16) // 4
            return range(first, first + op.bits // 32)
    return None


def _spills_by_slot(code: Code, accesses: list[int]) -> list[int]:
    """Stores to fixed stack slots, with the loads that fetch the same values back.

    An array's elements are also stored and loaded at fixed offsets, but then an indexed store or a
    call that may change them comes in between. Beside an array, only a last-use load is sure to be a refill.
    """
    if not accesses:
        return []
    has_array = next(_indexed_accesses(code, accesses), None) is not None
    calls = [p for p in code.positions(Family.CONTROL) if code.ops[p].transfer is Transfer.CALL]
    stored: dict[int, int] = {}
    found: set[int] = set()
    for position in sorted(accesses + (calls if _frame_escapes(code) else [])):
        op = code.ops[position]
        words = slot_words(op)
        if words is None:
            if op.family is not Family.LOAD:
                stored.clear()
        elif op.family is Family.STORE:
            stored.update(dict.fromkeys(words, position))
        elif (stores := {stored[word] for word in words if word in stored}) and (
            not has_array or "LU" in op.modifiers
        ):
            found |= {position, *stores}
    return sorted(found)


def _frame_escapes(code: Code) -> bool:
    return any(
        STACK_POINTER in op.uses and op.space is None and STACK_POINTER not in op.defs for op in code.ops
    )


def _on_hot_path(code: Code, positions: list[int]) -> list[int]:
    """Of these positions, those that run on every trip of a loop, then those on every path to a result."""
    # A subroutine saves registers by convention, not for want of them.
    flow, slow = code.flow, code.slow_blocks | code.flow.subroutine_blocks
    every_trip = {block for loop in flow.loops for block in flow.on_every_trip(loop)}
    blocks = {flow.block_of[position] for position in positions} - slow
    looping = [position for position in positions if flow.block_of[position] in blocks & every_trip]
    rest = blocks - every_trip
    unavoidable = [] if _writes_without(code, rest) else [p for p in positions if flow.block_of[p] in rest]
    return looping + unavoidable


def _writes_without(code: Code, avoided: set[int]) -> bool:
    """Whether some path writes a result and reaches the kernel's end without entering these blocks."""
    flow = code.flow
    writing = {
        flow.block_of[p]
        for p in code.positions(Family.STORE, Family.ATOMIC)
        if code.ops[p].space in GLOBAL_SPACES
    }
    seen: set[tuple[int, bool]] = set()
    pending = [(0, False)]
    while pending:
        block, has_written = pending.pop()
        state = (block, has_written or block in writing)
        if block in avoided or state in seen:
            continue
        seen.add(state)
        if state[1] and code.ops[flow.blocks[block][-1]].transfer in (Transfer.EXIT, Transfer.RETURN):
            return True
        pending += [(successor, state[1]) for successor in flow.successors[block]]
    return False
