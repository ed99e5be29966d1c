"""Registers, shared memory and spills, as ptxas and cuobjdump report them."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Resources:
    """None means that the compiler did not say."""

    registers: int | None = None
    shared_bytes: int | None = None
    stack_bytes: int | None = None
    spill_store_bytes: int | None = None
    spill_load_bytes: int | None = None

    def filled_from(self, other: "Resources") -> "Resources":
        return Resources(
            **asdict(other) | {name: value for name, value in asdict(self).items() if value is not None}
        )


@dataclass(frozen=True)
class Usage:
    name: str
    arch: str | None
    resources: Resources


_SUBJECT = re.compile(
    r"Compiling entry function '([^']+)'(?: for '(sm_\w+)')?"
    r"|Function properties for '?([^':\s]+)|^ ?Function (.+):$"
)
_ARCH = re.compile(r"arch = (sm_\w+)")
_FACTS = {
    "registers": re.compile(r"(?:[Uu]sed (?=\d{1,9} registers)|\bREG:)(\d{1,9})"),
    "shared_bytes": re.compile(r"(?:\b(?=\d{1,9} bytes smem)|\bSHARED:)(\d{1,9})"),
    "stack_bytes": re.compile(r"(?:\b(?=\d{1,9} bytes stack frame)|\bSTACK:)(\d{1,9})"),
    "spill_store_bytes": re.compile(r"\b(\d{1,9}) bytes spill stores"),
    "spill_load_bytes": re.compile(r"\b(\d{1,9}) bytes spill loads"),
}
# Lines that parse_usage needs; they may stand between the lines of a listing.
USAGE_LINE = re.compile(r"ptxas info|bytes stack frame|^\s*+Function (?!:).*:$|\bREG:\d|^arch = |^info +:")


def parse_usage(lines: Iterable[str]) -> list[Usage]:
    """The functions in the output of `ptxas -v` or `cuobjdump -res-usage`."""
    facts: dict[tuple[str, str | None], dict[str, int]] = {}
    entry = subject = arch = None
    for line in map(str.strip, lines):
        if named := _SUBJECT.search(line):
            arch = named[2] or arch
            subject = (named[1] or named[3] or named[4], arch)
            entry = subject if named[1] else entry
        elif stated := _ARCH.match(line):
            arch = stated[1]
        elif subject and (
            found := {k: int(m[1]) for k, pattern in _FACTS.items() if (m := pattern.search(line))}
        ):
            is_entry_summary = "registers" in found and "REG:" not in line
            owner = (entry or subject) if is_entry_summary else subject
            facts.setdefault(owner, {}).update({"shared_bytes": 0} | found if is_entry_summary else found)
    return [Usage(name, arch, Resources(**values)) for (name, arch), values in facts.items()]


def resources_of(name: str, log: str) -> Resources:
    return next(
        (usage.resources for usage in parse_usage(log.splitlines()) if usage.name == name), Resources()
    )
