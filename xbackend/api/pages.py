"""What a page needs from the disk, and its way there."""

import os
from pathlib import Path

from xbackend.errors import UsageError
from xbackend.inputs.files import STANDARD_INPUT
from xbackend.inputs.text import decoded
from xbackend.toolchain.outputs import checked_target, write_target


def shared_name(given: str | os.PathLike[str]) -> str:
    """A file, a run or `RUN:CELL` without its folders, since pages are shared. A bare cell stays whole."""
    text = os.fspath(given)
    if text == STANDARD_INPUT:
        return "standard input"
    if os.path.exists(text):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        return Path(text).resolve().name
    folder, colon, cell = text.rpartition(":")
    return f"{Path(folder).name}{colon}{cell}"


def own_source(file: Path) -> list[tuple[str, str]]:
    return [(file.name, decoded(file.read_bytes()) or "")] if file.is_file() else []


def check_page(file: str | os.PathLike[str] | None) -> None:
    """Refuse a page's file before the work that the page would show."""
    if file is None:
        return
    if os.fspath(file) == STANDARD_INPUT:
        raise UsageError("cannot write the page to standard output, which holds the result; name a file")
    checked_target(file)


def save_page(file: str | os.PathLike[str], page: str) -> None:
    check_page(file)
    write_target(file, page)
