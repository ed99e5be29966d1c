"""Registers, shared memory and spills, as ptxas and cuobjdump report them."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass

_RESERVED_SHARED_BYTES = 1024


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
    # What ptxas remarked on it, such as that it serialized its wgmma instructions.
    notes: tuple[str, ...] = ()
    # Whether `shared_bytes` is cuobjdump's, and so needs `without_reserved` once the architecture is known.
    counts_reserved: bool = False


def without_reserved(shared_bytes: int | None, arch: str | None) -> int | None:
    """Shared bytes without the driver's reserve, which a linked cubin includes from sm_90 on."""
    has_reserve = int(re.sub(r"\D", "", arch or "") or 0) >= 90
    if has_reserve and shared_bytes and shared_bytes >= _RESERVED_SHARED_BYTES:
        return shared_bytes - _RESERVED_SHARED_BYTES
    return shared_bytes


_SUBJECT = re.compile(
    r"Compiling entry function '([^']+)'(?: for '(sm_\w+)')?"
    r"|Function properties for '?([^':\s]+)|^ ?Function (.+):$"
)
_ARCH = re.compile(r"arch = (sm_\w+)")
_NOTE = re.compile(
    r"(\(C75\d\d\) .{0,1000}?)"
    r"(?: in (?:the )?function '([^']+)'(?: in line \d+)?| for the function '([^']+)')?\.?$"
)
_FACTS = {
    "registers": re.compile(r"(?:[Uu]sed (?=\d{1,9} registers)|\bREG:)(\d{1,9})"),
    "shared_bytes": re.compile(r"(?:\b(?=\d{1,9} bytes smem)|\bSHARED:)(\d{1,9})"),
    "stack_bytes": re.compile(r"(?:\b(?=\d{1,9} bytes stack frame)|\bSTACK:)(\d{1,9})"),
    "spill_store_bytes": re.compile(r"\b(\d{1,9}) bytes spill stores"),
    "spill_load_bytes": re.compile(r"\b(\d{1,9}) bytes spill loads"),
}
# Lines that parse_usage needs; they may stand between the lines of a listing.
USAGE_LINE = re.compile(
    r"ptxas info|bytes stack frame|^\s*+Function (?!:).*:$|\bREG:\d|^arch = |^info +:|\(C75\d\d\)"
)


def parse_usage(lines: Iterable[str]) -> list[Usage]:
    """The functions in the output of `ptxas -v` or `cuobjdump -res-usage`."""
    facts: dict[tuple[str, str | None], dict[str, int]] = {}
    notes: dict[tuple[str, str | None], list[str]] = {}
    # Notes come before their function's report. One that names no function is the next entry's.
    pending_notes: dict[str | None, list[str]] = {}
    dumped = set()
    entry = subject = arch = None
    for line in map(str.strip, lines):
        if note := _NOTE.search(line):
            pending_notes.setdefault(note[2] or note[3], []).append(" ".join(note[1].split()))
        elif named := _SUBJECT.search(line):
            arch = named[2] or arch
            subject = (named[1] or named[3] or named[4], arch)
            entry = subject if named[1] else entry
            notes.setdefault(subject, []).extend(
                [*pending_notes.pop(subject[0], ()), *pending_notes.pop(None, ())]
            )
            dumped |= {subject} if named[4] else set()
        elif stated := _ARCH.match(line):
            arch = stated[1]
        elif subject and (
            found := {k: int(m[1]) for k, pattern in _FACTS.items() if (m := pattern.search(line))}
        ):
            is_entry_summary = "registers" in found and "REG:" not in line
            owner = (entry or subject) if is_entry_summary else subject
            facts.setdefault(owner, {}).update({"shared_bytes": 0} | found if is_entry_summary else found)
    for name, own in pending_notes.items():
        if name:
            key = next((key for key in reversed(facts) if key[0] == name), (name, None))
            facts.setdefault(key, {})
            notes.setdefault(key, []).extend(own)
    return [
        Usage(*key, Resources(**values), tuple(dict.fromkeys(notes.get(key, ()))), key in dumped)
        for key, values in facts.items()
    ]


def usage_of(name: str, log: str) -> Usage:
    usages = (usage for usage in parse_usage(log.splitlines()) if usage.name == name)
    return next(usages, Usage(name, None, Resources()))


def resources_of(name: str, log: str) -> Resources:
    return usage_of(name, log).resources
