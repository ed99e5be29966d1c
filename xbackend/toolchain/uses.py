"""What a build read, and whether all of that is still as it was."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from xbackend.model.runs.key import digest

# Stands among the variables when the whole environment was listed.
EVERY_VARIABLE = "*"


@dataclass(frozen=True)
class Uses:
    """The names of all that a build read. A variable's value may be a secret, so it only enters a hash."""

    # The suite's folder. A copy of it elsewhere reaches other files by the same relative paths.
    suite: str = ""
    # Files and listed folders. Those that were looked for and not found count too.
    files: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    # Top-level modules, which another import path may find elsewhere.
    modules: tuple[str, ...] = ()
    # False if it ran a program, or if a file changed while it was in use. Such a build is never reused.
    is_complete: bool = True


class Surroundings:
    """The files, variables and import path of one process. Each file is read once."""

    def __init__(self, variables: Mapping[str, str], import_path: Sequence[str]) -> None:
        self._variables, self._import_path = variables, list(import_path)
        self._hashes: dict[str, str | None] = {}

    def state_of(self, uses: Uses) -> str:
        """A hash of the present content of all in `uses`. It leaves out the files' folders."""
        names = sorted(self._variables) if EVERY_VARIABLE in uses.variables else uses.variables
        return digest(
            [found for path in uses.files if (found := self._hash(path))],
            [(name, self._variables.get(name)) for name in names],
            [self._module(name) for name in uses.modules],
        )

    def _hash(self, path: str) -> str | None:
        if path not in self._hashes:
            self._hashes[path] = _content_hash(Path(path))
        return self._hashes[path]

    def _module(self, name: str) -> object:
        spec = PathFinder.find_spec(name, self._import_path)
        return spec and (spec.origin or list(spec.submodule_search_locations or ()))


def _content_hash(path: Path) -> str | None:
    try:
        if path.is_dir():
            return digest(sorted(each.name for each in path.iterdir() if each.name != "__pycache__"))
        if not path.is_file():
            return None
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, lambda: hashlib.sha256(os.fsencode(path.name))).hexdigest()
    except (OSError, ValueError):
        return None


def changed_ns(file: str) -> int:
    """When the file last changed; 0 if it does not exist."""
    try:
        return Path(file).stat().st_ctime_ns
    except (OSError, ValueError):
        return 0
