"""Writes that a kill cannot leave half done, and why a read failed."""

import os
import uuid
from pathlib import Path

from xbackend.errors import UsageError

GZIP_SUFFIX = ".gz"


def why_unreadable(error: Exception) -> str:
    """Without the path, which an OSError would repeat."""
    return getattr(error, "strerror", None) or str(error)


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def checked_target(target: str) -> Path:
    """Where a link leads, since an atomic write would replace the link itself."""
    try:
        path = Path(target).resolve()
        if target.endswith(os.sep) or path.is_dir():
            problem = "it is a folder"
        elif Path(target).exists() and not path.is_file():
            problem = "it is no ordinary file"
        elif not path.parent.is_dir():
            problem = "its folder does not exist"
        elif not os.access(path.parent, os.W_OK):
            problem = "its folder is read-only"
        else:
            return path
    except (OSError, RuntimeError, ValueError) as error:
        problem = why_unreadable(error)
    raise UsageError(f"cannot write {target!r}: {problem}; name another file")


def write_target(target: str, text: str) -> None:
    """To a file that the user named."""
    try:
        write_atomically(checked_target(target), text)
    except OSError as error:
        raise UsageError(f"cannot write {target!r}: {error.strerror}; name another file") from error
