"""Source files as the page shows them, and the lines that PTX says were inlined."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import PurePosixPath

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, String, is_token_subtype

from xbackend.isa.text import source_position

# A file's name and its text.
Source = tuple[str, str]
_CLASSES = (
    (Comment.Preproc, "keyword"),
    (Comment, "comment"),
    (String.Doc, "comment"),
    (String, "string"),
    (Number, "number"),
    (Keyword, "keyword"),
    (Name.Decorator, "keyword"),
    (Name.Function, "name"),
    (Name.Builtin, "name"),
)
_FILE = re.compile(r'\.file\s+(\d+)\s+"([^"\n]*)"')
_INLINED = re.compile(r"\.loc\s+(\d+) (\d+) \d+,[^\n]{0,400}?inlined_at (\d+) (\d+)")
# Triton says it in a comment.
_COMMENTED = re.compile(r"\.loc\s[^\n/]*// ([^\n]*@\[[^\n]*)")
_PLACE = re.compile(r"([^\s:]+:\d+):\d+")


def highlighted(name: str, text: str) -> list[list[str]]:
    """For each line, classes and pieces of text in turn."""
    lexer = get_lexer_by_name("python" if name.endswith(".py") else "cuda", stripnl=False)
    lines: list[list[str]] = [[]]
    for token, value in lexer.get_tokens(text):
        kind = next((kind for parent, kind in _CLASSES if is_token_subtype(token, parent)), "")
        for number, piece in enumerate(value.split("\n")):
            lines += [[]] * bool(number)
            if lines[-1][-2:-1] == [kind]:
                lines[-1][-1] += piece
            elif piece:
                lines[-1] += [kind, piece]
    return lines[:-1]


def matching_source(name: str, sources: Sequence[Source], quoted: Mapping[int, str]) -> str | None:
    """Line information names a file without its folder, so the quoted lines tell namesakes apart."""
    for path, text in sources:
        if PurePosixPath(path).name == name:
            lines = text.split("\n")
            if all("".join(lines[n - 1 : n]).strip().startswith(line) for n, line in quoted.items()):
                return text
    return None


def callers_in(ptx: str) -> dict[str, list[str]]:
    """For an inlined line, those that called it, the nearest first. A line with several callers has none."""
    files = dict(_FILE.findall(ptx))
    calls: dict[str, set[str]] = {}
    for own_file, own_line, file, line in _INLINED.findall(ptx):
        if own_file in files and file in files:
            calls.setdefault(source_position(files[own_file], own_line), set()).add(
                source_position(files[file], line)
            )
    for frames in map(_PLACE.findall, set(_COMMENTED.findall(ptx))):
        for place, caller in pairwise(frames):
            calls.setdefault(place, set()).add(caller)
    found: dict[str, list[str]] = {}
    for place in calls:
        frames = [place]
        while len(above := calls.get(frames[-1], set())) == 1 and above.isdisjoint(frames):
            frames += above
        found[place] = frames[1:]
    return found
