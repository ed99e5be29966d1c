"""The source files that line information names, and short names that tell them apart."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

# Each file's short name, by its path as the line information spells it.
FileNames = Mapping[str, str]

_NAMED = [re.compile(rf'{start}"([^"\n]*)"') for start in ("//## File ", "inlined at ", r"\.file\s+\d+\s+")]
# Compilers write a character's UTF-8 bytes in octal. ptxas then takes the last backslash for a folder's end.
_NEXT_BYTE = r"(?:[\\/]2[0-7]{2})"
_ESCAPED = re.compile(rf"\\3(?:[0-3][0-7]{_NEXT_BYTE}|[45][0-7]{_NEXT_BYTE}{{2}}|6[0-4]{_NEXT_BYTE}{{3}})")
_WINDOWS_SEPARATOR = re.compile(r"\\\\|\\(?![23][0-7]{2})")
_ANCHORED = re.compile(r"/|~|\.\./|[A-Za-z]:/")


def named_files(code: str) -> list[str]:
    """The paths in the line information of SASS or PTX, as they are spelled there."""
    return list(dict.fromkeys(path for pattern in _NAMED for path in pattern.findall(code)))


def unescaped(path: str) -> str:
    def character(found: re.Match[str]) -> str:
        text = bytes(int(byte, 8) for byte in re.findall(r"\d+", found[0])).decode(errors="replace")
        return text if text.splitlines() == [text] else "\ufffd"

    return _ESCAPED.sub(character, path)


def file_names(paths: Iterable[str]) -> dict[str, str]:
    """For each path, the shortest end that no other file has: `gelu.cu`, or `a/ops.cuh` beside `b/ops.cuh`.

    A path within the working folder stays whole, so the names in stored code read back as they are.
    """
    plain = {path: posixpath.normpath(_WINDOWS_SEPARATOR.sub("/", unescaped(path))) for path in paths}
    namesakes: dict[str, set[str]] = {}
    for path in plain.values():
        namesakes.setdefault(posixpath.basename(path), set()).add(path)
    return {
        spelled: _shortest_end(path, namesakes[posixpath.basename(path)]) if _ANCHORED.match(path) else path
        for spelled, path in plain.items()
    }


def _shortest_end(path: str, namesakes: set[str]) -> str:
    parts, others = path.lstrip("/").split("/"), [f"/{each}" for each in namesakes if each != path]
    ends = ("/".join(parts[-count:]) for count in range(1, len(parts) + 1))
    return next((end for end in ends if not any(o.endswith(f"/{end}") for o in others)), "/".join(parts))


@lru_cache(maxsize=1024)
def name_alone(path: str) -> str:
    """The short name of a file that has no namesake."""
    return file_names([path])[path]
