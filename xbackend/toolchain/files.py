"""Writes that a kill cannot leave half done, and why a read failed."""

import uuid
from pathlib import Path

GZIP_SUFFIX = ".gz"


def why_unreadable(error: Exception) -> str:
    """The error's message, without the path that an OSError would repeat."""
    return getattr(error, "strerror", None) or str(error)


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def restore(path: Path, content: bytes) -> None:
    """Write the file, unless it already holds just that."""
    if not (path.is_file() and path.read_bytes() == content):
        write_atomically(path, content)
