"""Tell the user's own files from those of libraries."""

import linecache
import os
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


@cache
def is_users(filename: str) -> bool:
    """A notebook's cell is; Python's own files, installed packages and xbackend are not."""
    if filename.startswith(("<frozen ", "<eval_with_key>")):
        return False
    path = Path(os.path.realpath(filename))
    folders = (
        _PACKAGE,
        *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "scripts")),
    )
    installed = any(part in ("site-packages", "dist-packages") for part in path.parts)
    return not (installed or any(map(path.is_relative_to, folders)))


def users_line(stack: Iterable[tuple[str, int | None]]) -> tuple[str | None, str]:
    """The innermost of the user's lines in a stack that starts outermost: its `file:line`, and its text."""
    for filename, number in reversed(list(stack)):
        if number and is_users(filename):
            linecache.checkcache(filename)
            return f"{Path(filename).name}:{number}", linecache.getline(filename, number).strip()
    return None, ""
