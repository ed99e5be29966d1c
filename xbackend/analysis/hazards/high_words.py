"""Where the high words of 64-bit integers come from."""

import re

from xbackend.analysis.code import Code
from xbackend.isa.instruction import Family, Operation, Transfer

_WIDE_TYPES = frozenset(("S64", "U64", "s64", "u64", "b64"))
_SIGN_SHIFTS = ("0x1f", "0x3f", "31", "63")
_REGISTER = re.compile(r"U?R\d+")
_THREAD_INDICES = ("SR_TID", "SR_LANEID", "%tid", "%laneid")


def is_wide(op: Operation) -> bool:
    return not _WIDE_TYPES.isdisjoint(op.modifiers)


def is_sign_shift(op: Operation) -> bool:
    is_signed = any(modifier[0] in "Ss" and modifier[1:].isdigit() for modifier in op.modifiers)
    return op.name == "SHF" and is_signed and not set(op.sources).isdisjoint(_SIGN_SHIFTS)


def may_be_widened(code: Code, tests: list[int]) -> bool:
    """Whether these 64-bit tests are of a counter that the whole block shares, made of 32-bit values alone.

    Triton's LLVM widens such a counter by itself, whatever type the source gives it.
    """
    pending, seen = list(tests), set(tests)
    while pending:
        position = pending.pop()
        if _brings_a_high_word(code, code.ops[position]):
            return False
        fresh = set(code.definitions.producers(position, _high_inputs(code, code.ops[position]))) - seen
        seen |= fresh
        pending += fresh
    made_by = code.definitions.slice(tests, lambda op: op.family is not Family.LOAD)
    return not any(
        source.startswith(_THREAD_INDICES) for each in made_by for source in code.ops[each].sources
    )


def _brings_a_high_word(code: Code, op: Operation) -> bool:
    """Whether it takes one from a parameter, from memory, from a routine or from two variables' product."""
    if _is_wide_product(op):
        return not any(source.lstrip("-")[:1].isdigit() for source in op.sources[:2])
    if op.family is Family.LOAD:
        # In PTX, a narrower load fills a 64-bit register too.
        return op.bits >= 64 or not code.is_ptx
    return op.transfer is Transfer.CALL or any("c[" in source for source in _high_sources(op))


def _is_wide_product(op: Operation) -> bool:
    return "WIDE" in op.modifiers or "wide" in op.modifiers


def _high_sources(op: Operation) -> tuple[str, ...]:
    """The operands of a SASS instruction that makes a high word, without those that are low words."""
    if is_sign_shift(op) or _is_wide_product(op):
        return ()
    return op.sources[1:] if op.name in ("SHF", "LEA") else op.sources


def _high_inputs(code: Code, op: Operation) -> list[str]:
    if code.is_ptx:
        return [use for use in op.uses if use.endswith(".hi")]
    named = set(_REGISTER.findall(" ".join(_high_sources(op))))
    # From sm_120 on, one instruction adds or compares pairs, which are named by their low registers.
    takes_pairs = "64" in op.modifiers or (op.name != "SHF" and is_wide(op))
    return [use for use in op.uses if _REGISTER.fullmatch(use) and (use in named) != takes_pairs]
