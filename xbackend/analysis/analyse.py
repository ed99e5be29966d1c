"""Everything that is said about one function."""

import re

from xbackend.analysis.code import Code
from xbackend.analysis.grades.grade import grade
from xbackend.analysis.hazards import find_hazards
from xbackend.analysis.shape import shape_of
from xbackend.isa.instruction import Function
from xbackend.isa.resources import Resources
from xbackend.isa.sass.control import decode_control
from xbackend.model.code.calibration import Calibration
from xbackend.model.code.intent import Intent
from xbackend.model.code.kernel import KernelReading, ListingLine

_NUMBA_TAGS = re.compile(r"B\dv\d+B\d+|6cudapy")


def read_kernel(
    code: Code,
    intent: Intent | None,
    resources: Resources,
    frontend: str | None,
    with_listing: bool = False,
    calibration: Calibration | None = None,
) -> KernelReading:
    function = code.function
    resources = resources.filled_from(Resources(registers=function.registers))
    return KernelReading(
        name=function.name,
        demangled=function.name,
        arch=function.arch,
        resources=resources,
        shape=shape_of(code, calibration),
        hazards=find_hazards(code, frontend, resources),
        verdict=grade(code, intent) if intent else None,
        listing=tuple(_listing(code)) if with_listing else (),
    )


def likely_frontend(function: Function) -> str | None:
    """This only picks the wording of remedies; no finding depends on it."""
    if _NUMBA_TAGS.search(function.name):
        return "numba"
    sources = {each.source.rpartition(":")[0] for each in function.instructions[:64] if each.source}
    if any(source.endswith(".py") for source in sources):
        return "triton"
    return "cuda" if sources or function.name.startswith("_Z") else None


def _listing(code: Code) -> list[ListingLine]:
    flow = code.flow
    return [
        ListingLine(
            address=each.address,
            text=each.op.text,
            source=each.source,
            control=None if each.control is None else decode_control(each.control),
            loop_depth=loop.nesting if (loop := flow.innermost_loop.get(flow.block_of[position])) else 0,
        )
        for position, each in enumerate(code.function.instructions)
    ]
