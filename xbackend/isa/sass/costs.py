"""Kinds of SASS instruction that cost the same, and the registers that each reads through the banks."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from xbackend.isa.instruction import Family, Operation
from xbackend.isa.sass.opcodes import FAMILIES
from xbackend.isa.sass.pipes import pipe_of
from xbackend.isa.sass.widths import access_bits

_REGISTER = re.compile(r"(?<![\w\[.])R(\d{1,3})")
_PREDICATE = re.compile(r"!?U?P[T0-6]")
_WIDE_TYPES = frozenset(("F64", "S64", "U64"))
_BY_OPCODE = {
    "MUFU": "MUFU",
    "SHFL": "SHFL",
    "POPC": "bit count",
    "FLO": "bit count",
    "BREV": "bit count",
    "REDUX": "REDUX",
}
_BY_PIPE = {"alu": "ALU", "fma": "FP32", "fp64": "FP64", "fp16": "FP16"}
# The second operand of these is read in the third place, and a copy's only one in the second.
_ADDS, _COPIES = ("FADD", "DADD", "HADD2"), ("MOV", "I2FP", "IABS")
# The fewest cycles from issue to result, by pipe, for instructions whose latency varies. They are an H100's,
# rounded down: calibrated for shared memory and MUFU, and from the `progress` probe for LDC.
_LEAST_LATENCY = {"lsu": 22, "constant": 22, "texture": 22, "xu": 17}
# The XU has four lanes for each scheduler.
_LEAST_INTERVAL = {"xu": 8}
_AS_SLOW_AS_LDC = ("S2R", "S2UR", "LDCU")


class Read(NamedTuple):
    """One register that an instruction reads through the banks. `kept` is its `.reuse` flag."""

    # The reuse cache holds one register for each operand's place and each bank.
    place: int
    register: int
    kept: bool


@dataclass(frozen=True, slots=True)
class Use:
    """How an instruction uses the hardware. `kind` is None if no calibration covers it."""

    kind: str | None
    unit: str
    # Whether it goes through a queue, so that a busy unit delays its result and not its issue.
    queued: bool


def use_of(op: Operation) -> Use:
    use = _usual_use(op.mnemonic)
    # A lane given in a register is one more operand to send.
    if use.kind == "SHFL" and any(map(_REGISTER.match, op.sources[1:])):
        return replace(use, kind="SHFL.R")
    if use.kind == "convert" and not _WIDE_TYPES.isdisjoint(op.modifiers):
        return replace(use, kind=f"convert {'64' if _reads_pair(op) else '32'} to {32 * len(op.defs)}")
    return use


@lru_cache(maxsize=1 << 12)
def _usual_use(mnemonic: str) -> Use:
    opcode, *modifiers = mnemonic.split(".")
    pipe = pipe_of(opcode)
    kind = _kind(opcode, tuple(modifiers), pipe)
    unit = "imad" if kind and kind.startswith("IMAD") else pipe
    return Use(kind, unit, pipe in ("xu", "lsu", "texture", "constant"))


def least_latency(op: Operation) -> int:
    """The fewest cycles from issue to result; 0 for a fixed latency, which the schedule hides."""
    return _LEAST_LATENCY.get(
        "constant" if op.opcode in _AS_SLOW_AS_LDC and op.family is not Family.CLOCK else pipe_of(op.opcode),
        0,
    )


def least_interval(op: Operation) -> int:
    """The fewest cycles until its pipe takes the next instruction, beyond what stall counts cover."""
    return _LEAST_INTERVAL.get(pipe_of(op.opcode), 1)


def _kind(opcode: str, modifiers: tuple[str, ...], pipe: str) -> str | None:
    if opcode in ("LDS", "STS"):
        return f"{opcode}.{max(access_bits(opcode, modifiers), 32)}"
    if FAMILIES.get(opcode) is Family.CONVERT and pipe == "xu":
        return "convert"
    if opcode in ("IMAD", "IMUL"):
        return "IMAD.WIDE" if "WIDE" in modifiers or "HI" in modifiers else "IMAD"
    return _BY_OPCODE.get(opcode) or _BY_PIPE.get(pipe)


def _reads_pair(op: Operation) -> bool:
    found = _REGISTER.search(op.sources[0]) if op.sources else None
    return found is not None and f"R{int(found[1]) + 1}" in op.uses


@lru_cache(maxsize=1 << 15)
def reads_of(op: Operation) -> tuple[Read, ...]:
    use = use_of(op)
    if use.queued or use.unit == "tensor":
        return ()
    reads: tuple[Read, ...] = ()
    place = 0
    for operand in op.text.partition(op.mnemonic)[2].split(",")[op.results :]:
        if place > 2:
            break
        is_pair = op.family is Family.FP64 or (place == 2 and op.opcode == "IMAD" and use.kind != "IMAD")
        own = 2 if op.opcode in _ADDS and place else 1 if op.opcode in _COPIES else place
        if (found := _operand_reads(operand, own, is_pair)) is not None:
            reads += found
            place += 1
    return reads


@lru_cache(maxsize=1 << 14)
def _operand_reads(operand: str, place: int, is_pair: bool) -> tuple[Read, ...] | None:
    """None for a predicate, which takes no place."""
    if _PREDICATE.fullmatch(operand.strip()):
        return None
    found = _REGISTER.search(operand)
    return (
        tuple(Read(place, int(found[1]) + half, ".reuse" in operand) for half in range(1 + is_pair))
        if found
        else ()
    )
