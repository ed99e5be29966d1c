"""A function together with the structure that every analysis shares."""

from dataclasses import dataclass

from xbackend.analysis.cfg import ControlFlow, control_flow
from xbackend.analysis.recurrences import Region, loop_region
from xbackend.isa.instruction import Function, Language
from xbackend.isa.sass_opcodes import KNOWN_ARCHITECTURES
from xbackend.model.arch import arch_number
from xbackend.model.shape import format_address


@dataclass(frozen=True)
class Code:
    function: Function
    flow: ControlFlow
    loops: tuple[Region, ...]
    # Reasons why no claim about this code is safe.
    doubts: tuple[str, ...]

    @property
    def is_ptx(self) -> bool:
        return self.function.language is Language.PTX

    def place(self, address: int) -> str:
        return format_address(self.function.language, address)


def study(function: Function) -> Code:
    flow = control_flow(function)
    loops = tuple(loop_region(function, flow, loop) for loop in flow.loops)
    return Code(function, flow, loops, _doubts(function))


def _doubts(function: Function) -> tuple[str, ...]:
    doubts = []
    if function.truncated:
        doubts.append("the listing is cut short; dump the kernel again")
    if function.unparsed:
        doubts.append(
            f"{len(function.unparsed)} line(s) could not be read, the first: {function.unparsed[0][:80]}"
        )
    arch = function.arch
    if function.language is Language.SASS and arch and arch_number(arch) not in KNOWN_ARCHITECTURES:
        doubts.append(f"the opcode tables do not cover {arch}, so its code is only counted")
    return tuple(doubts)
