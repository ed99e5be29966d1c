"""A run's folder: one JSON file for each cell, beside the code that it names."""

import gzip
import hashlib
import secrets
import warnings
import zlib
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from xbackend.errors import UsageError
from xbackend.model import codec
from xbackend.model.key import CellKey
from xbackend.model.record import Artifact, Record
from xbackend.toolchain.files import GZIP_SUFFIX, why_unreadable, write_atomically

DEFAULT_PARENT = Path("results/raw")
_CELLS = "cells"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _sound(record: Record) -> Record:
    """Refuses values of the right type that no run writes and no reader can use."""
    limits, artifacts = record.limits, record.artifacts
    verdicts = [verdict for each in artifacts for verdict in (each.verdict, each.ptx_verdict) if verdict]
    if not all(verdict.evidence for verdict in verdicts):
        raise ValueError("it has a grade without evidence")
    if any(loop.unroll < 1 for each in artifacts for loop in each.shape.loops):
        raise ValueError("it has a loop that is unrolled less than once")
    if limits and min(limits.copy_gb_s, limits.fp32_gflops) <= 0:
        raise ValueError("it has a limit that is not positive")
    return record


@dataclass(frozen=True)
class Store:
    root: Path

    @classmethod
    def create(cls, folder: str | Path | None) -> "Store":
        stamp = datetime.now(UTC).strftime("%Y%m%d-%H%M%S")
        root = DEFAULT_PARENT / f"{stamp}-{secrets.token_hex(2)}" if folder is None else Path(folder)
        try:
            (root / _CELLS).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(
                f"cannot write the run to {root}: {error.strerror}; choose another --out"
            ) from error
        return cls(root)

    @classmethod
    def open(cls, folder: str | Path) -> "Store":
        """A run's folder; or a folder of runs, which stands for its newest."""
        root = Path(folder)
        if (root / _CELLS).is_dir():
            return cls(root)
        if runs := [cells for cells in root.glob(f"*/{_CELLS}") if cells.is_dir()]:
            return cls(max(runs, key=lambda cells: (cells.stat().st_mtime, cells)).parent)
        problem = "holds no run" if root.exists() else "does not exist"
        raise UsageError(
            f"{root} {problem}; give a folder that `xbackend run` wrote, such as {DEFAULT_PARENT}"
        )

    @classmethod
    def to_resume(cls, folder: str | Path | None) -> "Store":
        """By default the newest run. A folder with none yet starts one, so a script can always ask."""
        return cls.open(DEFAULT_PARENT) if folder is None else cls.create(folder)

    def has(self, key: CellKey) -> bool:
        return self._path(key).exists()

    def save(self, record: Record) -> None:
        write_atomically(self._path(record.key), codec.dumps(record))

    def keep_source(self, path: Path) -> str:
        return self._keep(path, "sources", path.stem)

    def keep_artifact(self, artifact: Artifact, build_folder: Path, key: CellKey) -> Artifact:
        files = {
            stage: self._keep(build_folder / name, "code", key.stem) for stage, name in artifact.files.items()
        }
        return replace(artifact, files=files)

    def _keep(self, path: Path, folder: str, label: str) -> str:
        """Named by content, so that no record's file ever changes under it."""
        content = path.read_bytes()
        unique = hashlib.sha256(content).hexdigest()[:10]
        # A source keeps its name, which line information refers to.
        name = (
            f"{folder}/{unique}/{path.name}"
            if folder == "sources"
            else f"{folder}/{label}-{unique}{path.suffix}"
        )
        if not (self.root / name).exists():
            write_atomically(self.root / name, content)
        return name

    def locate(self, name: str) -> Path:
        path = (self.root / name).resolve()
        if not path.is_relative_to(self.root.resolve()):
            raise UsageError(f"the record names {name}, which is outside its run")
        if not path.is_file():
            raise UsageError(f"this run does not keep {name}; run the cell again to get it")
        return path

    def read_text(self, name: str) -> str:
        """A file whose name ends in .gz is unpacked."""
        path = self.locate(name)
        opener = gzip.open if name.endswith(GZIP_SUFFIX) else open
        try:
            with opener(path, "rt", encoding="utf-8", errors="replace") as stream:
                return stream.read()
        except (OSError, EOFError, zlib.error) as error:
            raise UsageError(f"cannot read {path}: {why_unreadable(error)}; run the cell again") from error

    def text_if_kept(self, name: str) -> str | None:
        try:
            return self.read_text(name)
        except (UsageError, OSError, ValueError):
            return None

    def records(self) -> list[Record]:
        """A damaged record is named in a warning and skipped."""
        return self.records_and_damage()[0]

    def records_and_damage(self) -> tuple[list[Record], list[str]]:
        """Also what the warnings say, with paths relative to the run."""
        records, damage = [], []
        for path in sorted((self.root / _CELLS).glob("*.json")):
            try:
                records.append(_sound(codec.loads(Record, path.read_bytes())))
            except codec.NewerFormat as error:
                raise UsageError(f"cannot read {path}: {error}") from error
            except (OSError, ValueError) as error:
                warnings.warn(f"skipped the damaged record {path}: {why_unreadable(error)}", stacklevel=3)
                damage.append(f"{_CELLS}/{path.name}: {why_unreadable(error)}")
        return sorted(records, key=lambda record: record.order), damage

    def _path(self, key: CellKey) -> Path:
        return self.root / _CELLS / f"{key.slug}.json"
