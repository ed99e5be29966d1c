"""Tell the user's own files from those of libraries."""

import linecache
import os
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from xbackend.isa.source_files import file_names

_PACKAGE = Path(__file__).resolve().parents[1]


@cache
def is_users(filename: str) -> bool:
    """Whether the file or notebook cell is the user's, and not Python's, a package's or xbackend's."""
    if filename.startswith(("<frozen ", "<eval_with_key>")):
        return False
    path = Path(os.path.realpath(filename))
    folders = (
        _PACKAGE,
        *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "scripts")),
    )
    installed = any(part in ("site-packages", "dist-packages") for part in path.parts)
    return not (installed or any(map(path.is_relative_to, folders)))


def users_place(stack: Iterable[tuple[str, int | None]]) -> tuple[str | None, str]:
    """The innermost of the user's lines in a stack that starts outermost: its `path:line`, and its text."""
    for filename, number in reversed(list(stack)):
        if number and is_users(filename):
            linecache.checkcache(filename)
            return f"{Path(filename).absolute()}:{number}", linecache.getline(filename, number).strip()
    return None, ""


def short_places(places: Iterable[str | None]) -> dict[str | None, str]:
    """Each `path:line` with no more folders than tell its file from the others."""
    parts = {place: place.rpartition(":") for place in places if place}
    names = file_names(path for path, _, _ in parts.values())
    return {place: f"{names[path]}:{line}" for place, (path, _, line) in parts.items()}


def users_line(stack: Iterable[tuple[str, int | None]]) -> tuple[str | None, str]:
    """Like `users_place`, with the file's short name."""
    frames = list(stack)
    place, text = users_place(frames)
    return short_places(users_place([frame])[0] for frame in frames).get(place), text
