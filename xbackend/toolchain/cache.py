"""Finished builds, kept by a key that covers everything they depend on."""

import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from xbackend.errors import UsageError
from xbackend.model import codec
from xbackend.model.code.kernel import Kernel
from xbackend.model.runs.key import digest
from xbackend.model.runs.record import Effort
from xbackend.toolchain.files import write_atomically
from xbackend.toolchain.uses import Surroundings, Uses

# How many builds of one key are kept, each from another state of what it reads.
_MOST_ENTRIES = 8


def cache_root() -> Path:
    if chosen := os.environ.get("XBACKEND_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "xbackend")


@dataclass(frozen=True)
class Provenance:
    """What a build turned out to read, which its key could not know beforehand."""

    uses: Uses = field(default_factory=Uses)
    # The hash of those files' and variables' contents.
    state: str = ""
    # Copies of the kernel's source files, relative to the build's folder.
    sources: tuple[str, ...] = ()
    # Of a probe's cell.
    effort: Effort | None = None


@dataclass(frozen=True)
class Entry:
    """One finished build. Its folder is relative to the cache, and its kernels' files to that folder."""

    folder: str
    artifacts: tuple[Kernel, ...]
    checksums: Mapping[str, int]
    provenance: Provenance = Provenance()


@dataclass(frozen=True)
class _Index:
    # The newest first.
    entries: tuple[Entry, ...]


@dataclass(frozen=True)
class Bundle:
    """An entry with its files, on its way to another machine's cache."""

    key: str
    artifacts: tuple[Kernel, ...]
    files: Mapping[str, bytes]
    provenance: Provenance


Holds = Callable[[Provenance], bool]


def holding(suite: Path | str, surroundings: Surroundings) -> Holds:
    """A test of whether a cached build of this suite is still valid: all that it read is unchanged."""
    return lambda made: (
        made.uses.is_complete
        and made.uses.suite == str(suite)
        and made.state == surroundings.state_of(made.uses)
    )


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

    def lookup(self, key: str, holds: Holds = lambda _: True) -> Entry | None:
        """The newest entry that still `holds`. A damaged entry is a miss."""
        return next((e for e in self._entries(key) if holds(e.provenance) and self._is_intact(e)), None)

    def build(
        self,
        key: str,
        make: Callable[[Path], tuple[Kernel, ...]],
        holds: Holds = lambda _: True,
        provenance: Callable[[], Provenance] = Provenance,
    ) -> tuple[Entry, bool]:
        """The entry, and whether another run had already made it. `provenance` is asked after `make`."""
        from filelock import FileLock

        home = self._index(key).parent
        home.mkdir(parents=True, exist_ok=True)
        # The kernel drops this lock when its holder dies. cpp_extension's own lock file would stay,
        # and a killed build's compiler may still be writing, so each attempt gets a new folder.
        with FileLock(home / "build.lock"):
            if entry := self.lookup(key, holds):
                return entry, True
            others = tuple(filter(self._is_intact, self._entries(key)))[: _MOST_ENTRIES - 1]
            for abandoned in set(home.glob("build-*")) - {self.root / each.folder for each in others}:
                shutil.rmtree(abandoned, ignore_errors=True)
            folder = Path(tempfile.mkdtemp(prefix="build-", dir=home))
            artifacts, origin = make(folder), provenance()
            names = (*sorted(path.name for path in folder.iterdir() if path.is_file()), *origin.sources)
            checksums = {name: _checksum(folder / name) for name in names}
            entry = Entry(str(folder.relative_to(self.root)), artifacts, checksums, origin)
            write_atomically(self._index(key), codec.dumps(_Index((entry, *others))))
            return entry, False

    def export(self, entry: Entry) -> Bundle:
        folder = self.root / entry.folder
        files = {name: (folder / name).read_bytes() for name in entry.checksums}
        return Bundle(folder.parent.name, entry.artifacts, files, entry.provenance)

    def adopt(self, bundle: Bundle) -> Entry:
        """Add another machine's build. Its key is its content, since what it read cannot be checked here."""

        def make(folder: Path) -> tuple[Kernel, ...]:
            for name, content in bundle.files.items():
                write_atomically(folder / name, content)
            return bundle.artifacts

        checksums = {name: zlib.crc32(content) for name, content in bundle.files.items()}
        key = digest(bundle.key, bundle.provenance.state, checksums)
        return self.build(key, make, provenance=lambda: bundle.provenance)[0]

    def _entries(self, key: str) -> tuple[Entry, ...]:
        try:
            return codec.loads(_Index, self._index(key).read_bytes()).entries
        except (OSError, ValueError):
            return ()

    def _is_intact(self, entry: Entry) -> bool:
        try:
            return all(_checksum(self.root / entry.folder / k) == v for k, v in entry.checksums.items())
        except OSError:
            return False

    def _index(self, key: str) -> Path:
        return self.root / "builds" / key[:32] / "entry.json"


def usable_cache() -> Cache | None:
    """The user's cache, or None if it cannot be written. For work that can do without one."""
    try:
        (cache := Cache(cache_root())).check_writable()
    except UsageError:
        return None
    return cache


def _checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())
