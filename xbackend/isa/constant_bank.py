"""The operands through which a kernel reads its parameters and its block and grid sizes."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xbackend.isa.formulas import signed
from xbackend.isa.instruction import Function, KernelParameter, Language

_OPERAND = re.compile(r"c\[0x0\] ?\[(0x[0-9a-f]+)\]")
_PTX_PARAMETER = re.compile(r"\[([\w$]+)")
_AXES = "xyz"


class _Layout(NamedTuple):
    """Offsets in bank 0. The grid's three sizes follow the block's."""

    block: int
    parameters: int


# Keyed by the first architecture that has each layout.
_LAYOUTS = {100: _Layout(0x360, 0x380), 90: _Layout(0, 0x210), 0: _Layout(0, 0x160)}


def _layout(function: Function) -> _Layout:
    number = int(re.sub(r"\D", "", function.arch or "") or 0)
    return next(layout for first, layout in _LAYOUTS.items() if number >= first)


def _operand(offset: int) -> str:
    return f"c[0x0][{offset:#x}]"


def size_operands(function: Function) -> tuple[list[str], list[str]]:
    """The operands that hold blockDim, and those that hold gridDim."""
    if function.language is Language.PTX:
        return [f"%ntid.{axis}" for axis in _AXES], [f"%nctaid.{axis}" for axis in _AXES]
    operands = [_operand(_layout(function).block + 4 * index) for index in range(6)]
    return operands[:3], operands[3:]


def parameter_offset(function: Function, operand: str) -> int | None:
    """Where in the bank a SASS operand reads, if that is among the kernel's parameters."""
    found = _OPERAND.fullmatch(operand)
    return offset if found and (offset := int(found[1], 16)) >= _layout(function).parameters else None


def is_parameter(function: Function, operand: str) -> bool:
    return parameter_number(function, operand) is not None or parameter_offset(function, operand) is not None


def parameter_number(function: Function, operand: str) -> int | None:
    """The index of the parameter that this operand reads, or None if it is none of the declared ones."""
    offset, name = parameter_offset(function, operand), _PTX_PARAMETER.match(operand)
    for number, each in enumerate(function.parameters or ()):
        if (name and name[1] == each.name) or (offset is not None and 0 <= offset - each.offset < each.size):
            return number
    return None


def laid_out(function: Function, sizes: Iterable[int]) -> tuple[KernelParameter, ...]:
    """Parameters of these sizes, laid out in the constant bank at their natural alignment."""
    parameters, offset = [], _layout(function).parameters
    for size in sizes:
        offset += -offset % size
        parameters.append(KernelParameter(size, offset))
        offset += size
    return tuple(parameters)


def launch_constants(
    function: Function, arguments: Sequence[int | None], block: Sequence[int]
) -> dict[str, int]:
    """The known values of a launch, by operand. An argument that is None, as a pointer is, stays unknown."""
    constants = dict(zip(size_operands(function)[0], block, strict=False))
    for (size, offset, name), value in zip(function.parameters or (), arguments, strict=False):
        if value is None or size not in (4, 8):
            continue
        if function.language is Language.PTX:
            constants[f"[{name}]"] = signed(value, 8 * size)
        else:
            constants |= {_operand(offset + at): signed(value >> 8 * at) for at in range(0, size, 4)}
    return constants
