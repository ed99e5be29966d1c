"""The part of a suite's source that one kernel needs."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from xbackend.analysis.sources.definitions import Definition, ScopedName, definitions_in

# A file's name, without its folder, and a line's number.
FileLine = tuple[str, int]
_INLINE_BLOCK = re.compile(r"// begin inline asm(.*?)// end inline asm", re.DOTALL)
# An instruction with its first modifier, which tells a user's `ld.shared` from a compiler's `ld.global`.
_INSTRUCTION = re.compile(
    r"(?:^|[;{}]|\w:\s)\s*(?:@!?[%\w]+\s+)?(\.pragma|[a-z]\w*(?:\.\w+)?)(?=[\s.;]|::)", re.MULTILINE
)
_ENTRY = re.compile(r"\.entry\s+([\w$]+).*?(?=\.entry\s|^\s*\.file\s|\Z)", re.DOTALL | re.MULTILINE)
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"(?:[^"]*/)?([^"]*)"', re.MULTILINE)
_PLACE = re.compile(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)")


def without_other_kernels(ptx: str, kernel: str) -> str:
    return _ENTRY.sub(lambda found: found[0] if found[1] == kernel else "", ptx)


def lines_named_by(ptx: str) -> set[FileLine]:
    files = dict(_FILE.findall(ptx))
    return {(files[number], int(line)) for number, line in _PLACE.findall(ptx) if number in files}


def needed_definitions(
    texts: Mapping[Path, str], lines: Collection[FileLine], cpp_names: Iterable[str] = ()
) -> set[Definition]:
    """The definitions that hold these lines or have these names, and all that those use in turn."""
    every = [each for file, text in texts.items() for each in definitions_in(file, text)]
    by_name: dict[ScopedName, list[Definition]] = defaultdict(list)
    for definition in every:
        for name in definition.names:
            by_name[name].append(definition)
    pending = [each for each in every if any((each.file.name, line) in lines for line in each.lines)]
    pending += [each for name in cpp_names for each in by_name[None, name]]
    needed: set[Definition] = set()
    while pending:
        if (definition := pending.pop()) not in needed:
            needed.add(definition)
            pending += [each for name in definition.uses for each in by_name[name]]
    return needed


def line_count(definitions: Iterable[Definition]) -> int:
    return len({(each.file, line) for each in definitions for line in each.lines})


def handwritten_ptx(ptx: str, strings: Iterable[str]) -> tuple[str, ...]:
    """The inline instructions that these strings spell out. Compilers and their headers add others."""
    inline = {each for block in set(_INLINE_BLOCK.findall(ptx)) for each in _INSTRUCTION.findall(block)}
    written = re.sub(r"\\[nt]", " ", " ".join(strings))
    spelled = (each for each in inline if re.search(rf"(?<![\w.]){re.escape(each)}\b", written))
    return tuple(sorted({each[0] + each[1:].partition(".")[0] for each in spelled}))
