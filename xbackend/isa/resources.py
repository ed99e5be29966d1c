"""Registers, shared memory and spills, as ptxas reports them."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Resources:
    """None means that the compiler did not say."""

    registers: int | None = None
    shared_bytes: int | None = None
    stack_bytes: int | None = None
    spill_store_bytes: int | None = None
    spill_load_bytes: int | None = None


_SUBJECT = re.compile(r"Compiling entry function '([^']+)'|Function properties for '?([^':\s]+)")
_FRAME = re.compile(r"(\d{1,9}) bytes stack frame, (\d{1,9}) bytes spill stores, (\d{1,9}) bytes spill loads")
_REGISTERS = re.compile(r"[Uu]sed (\d{1,9}) registers")
_SHARED = re.compile(r"(\d{1,9}) bytes smem")


def parse_ptxas_log(log: str) -> dict[str, Resources]:
    """The resources of each function named in the output of `ptxas -v`."""
    facts: dict[str, dict[str, int]] = {}
    entry = subject = ""
    for line in log.splitlines():
        if named := _SUBJECT.search(line):
            subject = named[1] or named[2]
            entry = named[1] or entry
        elif frame := _FRAME.search(line):
            names = ("stack_bytes", "spill_store_bytes", "spill_load_bytes")
            facts.setdefault(subject, {}).update(zip(names, map(int, frame.groups()), strict=True))
        elif registers := _REGISTERS.search(line):
            shared = _SHARED.search(line)
            facts.setdefault(entry or subject, {}).update(
                registers=int(registers[1]), shared_bytes=int(shared[1]) if shared else 0
            )
    return {name: Resources(**values) for name, values in facts.items()}
