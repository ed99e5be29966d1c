"""The headers that a compile read, as the preprocessor itself lists them."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

# Flag 1 marks a file that was entered, and not one that `#line` only names.
_ENTERED = re.compile(rb'\n# 1 "((?:[^"\\\n]|\\.)+)" 1')
_ASKED_FOR = re.compile(rb'__has_include\s*\(\s*["<]([^">\n]+)')
_SEARCH_FLAG = re.compile(r"(?:^|[\s,])(?:-I|-isystem|--include-path|--system-include)[\s=]*([^\s,]+)")
_SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")


def headers_read(preprocessed: Iterable[Path], start: Path) -> list[Path]:
    """The headers named in the `.ii` files that `nvcc --keep` leaves for the host's and the device's pass.

    `start` is the compiler's working directory. Links stay as they are, since they may be pointed elsewhere.
    """
    names = dict.fromkeys(name for file in preprocessed for name in _ENTERED.findall(file.read_bytes()))
    paths = (os.fsdecode(name.decode("unicode_escape").encode("latin-1")) for name in names)
    return [start / path for path in paths if not path.startswith("<")]


def headers_sought(own: Sequence[Path], flags: Sequence[str]) -> list[Path]:
    """The paths where a new file would shadow one of the user's `own` headers, or satisfy __has_include."""
    listed = (each for name in _SEARCH_VARIABLES for each in os.environ.get(name, "").split(os.pathsep))
    searched = (*filter(None, listed), *_SEARCH_FLAG.findall(" ".join(flags)))
    folders = dict.fromkeys((*(path.parent for path in own), *map(Path, searched)))
    names = {path.relative_to(each) for path in own for each in folders if path.is_relative_to(each)}
    names |= {Path(os.fsdecode(name)) for path in own for name in _ASKED_FOR.findall(path.read_bytes())}
    return [folder / name for folder in folders for name in sorted(names)]
