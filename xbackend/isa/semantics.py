"""Questions about an operation, answered alike for SASS and PTX."""

import re
import struct
from functools import lru_cache

from xbackend.isa.formulas import Formula, Product, Sum
from xbackend.isa.instruction import Family, Operation
from xbackend.isa.ptx import formulas as ptx_formulas
from xbackend.isa.sass import formulas as sass_formulas

FLOAT_TESTS = frozenset(("FSETP", "DSETP", "setp"))
_FLOAT_TYPES = ("F64", "F32", "F16", "BF16", "f64", "f32", "f16", "bf16")
_PTX_FLOAT = re.compile(r"0[fF]([0-9a-fA-F]{8})|0[dD]([0-9a-fA-F]{16})")
_SASS_FLOAT = re.compile(r"[-+]?(?:INF|\d+(?:\.\d*)?(?:e[-+]\d+)?)")
_CACHE_HINTS = frozenset(
    "CONSTANT EF EL EN EU LU NA BYPASS STRONG MMIO nc ca cg cs lu cv wb wt volatile".split()  # noqa: SIM905
)
_SCOPES = ("SM", "CTA", "GPU", "SYS", "cta", "gpu", "sys")
_PAST_L1 = frozenset(("GPU", "SYS", "MMIO", "gpu", "sys", "cg", "cv", "volatile"))


def is_ptx(op: Operation) -> bool:
    return op.opcode[0].islower()


def formula_of(op: Operation, register: str) -> Formula | None:
    return (ptx_formulas.formula_of if is_ptx(op) else sass_formulas.formula_of)(op, register)


def address_of(op: Operation) -> Formula | None:
    """The formula of the address that `op` accesses; for an asynchronous copy, of the one that it reads."""
    for operand in reversed(op.operands):
        if operand[-1:] == "]":
            return ptx_formulas.address_of(op, operand) if is_ptx(op) else sass_formulas.address_of(operand)
    return None


def address_registers(op: Operation) -> list[str]:
    address, registers = address_of(op), []
    for term in address.terms if type(address) is Sum else ():
        if type(register := term.left if type(term) is Product else term) is str:
            registers.append(register)
    return registers


def increment_of(op: Operation) -> int | None:
    """The constant, if the operation is `register + constant`."""
    formula = formula_of(op, op.defs[0]) if op.name == "IADD3" and "X" not in op.modifiers else None
    if not isinstance(formula, Sum):
        return None
    terms = [
        term.left * term.right
        if isinstance(term, Product) and isinstance(term.left, int) and isinstance(term.right, int)
        else term
        for term in formula.terms
    ]
    variables = [term for term in terms if not isinstance(term, int)]
    if len(variables) != 1 or not isinstance(variables[0], str):
        return None
    return sum(term for term in terms if isinstance(term, int))


def float_conversion(op: Operation) -> tuple[int, int] | None:
    """The bits of result and source, for a conversion from one float type to another."""
    if op.opcode not in ("F2F", "cvt"):
        return None
    bits = [int(modifier[-2:]) for modifier in op.modifiers if modifier in _FLOAT_TYPES]
    return (bits[0], bits[1]) if len(bits) == 2 else None


def float_limit(op: Operation) -> float | None:
    """The magnitude of the constant, for a comparison of a float with one."""
    if op.opcode not in FLOAT_TESTS or op.family not in (Family.FP32, Family.FP64):
        return None
    for source in op.sources:
        if (magnitude := _magnitude(source)) is not None:
            return magnitude
    return None


@lru_cache(maxsize=1 << 10)
def _magnitude(operand: str) -> float | None:
    if found := _PTX_FLOAT.fullmatch(operand):
        return abs(float(struct.unpack(">f" if found[1] else ">d", bytes.fromhex(found[1] or found[2]))[0]))
    return abs(float(operand)) if _SASS_FLOAT.fullmatch(operand) else None


@lru_cache(maxsize=1 << 10)
def cache_hint(modifiers: tuple[str, ...]) -> str:
    """The modifiers that affect caching. A strong access's scope is one: it decides which cache may serve."""
    scopes = _SCOPES if "STRONG" in modifiers or "relaxed" in modifiers or "acquire" in modifiers else ()
    return ".".join(
        each
        for each in modifiers
        if each in _CACHE_HINTS or each in scopes or each.startswith(("LTC", "L1::", "L2::"))
    )


def skips_cache(hint: str) -> bool:
    """Whether a load with this hint is never served from L1."""
    return not _PAST_L1.isdisjoint(hint.split("."))
