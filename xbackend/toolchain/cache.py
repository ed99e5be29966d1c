"""Finished builds, kept by a key that covers everything they depend on."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from xbackend.errors import UsageError
from xbackend.model import codec
from xbackend.model.record import Artifact
from xbackend.toolchain.files import write_atomically


def cache_root() -> Path:
    if chosen := os.environ.get("XBACKEND_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "xbackend")


@dataclass(frozen=True)
class Entry:
    """The folder is relative to the cache, and its artifacts' files to that folder."""

    folder: str
    artifacts: tuple[Artifact, ...]
    sizes: tuple[int, ...]
    names: tuple[str, ...]


@dataclass(frozen=True)
class Bundle:
    """An entry with its files, on its way to another machine's cache."""

    key: str
    artifacts: tuple[Artifact, ...]
    files: Mapping[str, bytes]


@dataclass(frozen=True)
class Cache:
    root: Path

    def check_writable(self) -> None:
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.root).close()
        except OSError as error:
            remedy = "set XBACKEND_CACHE to another folder"
            raise UsageError(f"cannot write the cache at {self.root}: {error.strerror}; {remedy}") from error

    def lookup(self, key: str) -> Entry | None:
        """A damaged entry is a miss."""
        try:
            entry = codec.loads(Entry, self._index(key).read_bytes())
            sizes = tuple((self.root / entry.folder / name).stat().st_size for name in entry.names)
        except (OSError, ValueError):
            return None
        return entry if sizes == entry.sizes else None

    def build(self, key: str, make: Callable[[Path], tuple[Artifact, ...]]) -> tuple[Entry, bool]:
        """The entry, and whether another run had already made it."""
        from filelock import FileLock

        home = self._index(key).parent
        home.mkdir(parents=True, exist_ok=True)
        # The kernel drops this lock when its holder dies. cpp_extension's own lock file would stay,
        # and a killed build's compiler may still be writing, so each attempt gets a new folder.
        with FileLock(home / "build.lock"):
            if entry := self.lookup(key):
                return entry, True
            for abandoned in home.glob("build-*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            folder = Path(tempfile.mkdtemp(prefix="build-", dir=home))
            artifacts = make(folder)
            files = sorted(path for path in folder.iterdir() if path.is_file())
            sizes, names = tuple(path.stat().st_size for path in files), tuple(path.name for path in files)
            entry = Entry(str(folder.relative_to(self.root)), artifacts, sizes, names)
            write_atomically(self._index(key), codec.dumps(entry))
            return entry, False

    def export(self, entry: Entry) -> Bundle:
        folder = self.root / entry.folder
        return Bundle(
            folder.parent.name, entry.artifacts, {name: (folder / name).read_bytes() for name in entry.names}
        )

    def adopt(self, bundle: Bundle) -> Entry:
        def make(folder: Path) -> tuple[Artifact, ...]:
            for name, content in bundle.files.items():
                (folder / name).write_bytes(content)
            return bundle.artifacts

        return self.build(bundle.key, make)[0]

    def _index(self, key: str) -> Path:
        return self.root / "builds" / key[:32] / "entry.json"
