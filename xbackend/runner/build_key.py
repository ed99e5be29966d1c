"""The cache key of a cell's build. Computing it imports no frontend."""

import hashlib
import os
from functools import cache
from pathlib import Path

from xbackend.model.key import CellKey, digest
from xbackend.runner.environment import Environment
from xbackend.suite.loader import Suite
from xbackend.toolchain.calibrations import calibration_files
from xbackend.toolchain.includes import with_includes
from xbackend.toolchain.tools import program_version

# They hold the flags, and the analysis whose results are cached with the code.
_OWN_CODE = ("isa", "model", "analysis", "toolchain", "backends", "suite", "runner/artifacts.py")


class BuildKeys:
    def __init__(self, suite: Suite, environment: Environment, ptxas: Path | None = None) -> None:
        self._suite, self._folders = suite, environment.folders
        self._sources: dict[tuple[str, str], list[Path]] = {}
        self._contents: dict[tuple[str, str], str] = {}
        self._common = digest(
            environment.versions,
            environment.variables,
            analysis_digest(),
            ptxas and (program_version(ptxas), _hash(ptxas)),
        )

    def sources(self, key: CellKey) -> list[Path]:
        """The variant's source, then whatever it includes."""
        if (place := (key.backend, key.probe)) not in self._sources:
            self._sources[place] = with_includes(
                self._suite.cuda_source(*place), self._suite.declaration(*place)
            )
        return self._sources[place]

    def of(self, key: CellKey) -> str:
        if (place := (key.backend, key.probe)) not in self._contents:
            files = [*self.sources(key), *with_includes(self._suite.root / "probes" / f"{key.probe}.py")]
            contents = [(os.path.relpath(path, self._suite.root), _hash(path)) for path in files]
            self._contents[place] = digest(
                contents, self._folders.get(key.backend, self._folders.get("torch"))
            )
        parameters = self._suite.probe(key.probe).code_parameters(key.parameters)
        return digest(self._common, self._contents[place], key.name, key.arch, parameters, key.options)


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def analysis_digest() -> str:
    """All that a cached analysis depends on besides the code that it read."""
    return digest(_own_code(), [_hash(path) for path in calibration_files()])


@cache
def _own_code() -> str:
    parts = [Path(__file__).parents[1] / part for part in _OWN_CODE]
    return digest(
        [_hash(path) for part in parts for path in ([part] if part.is_file() else sorted(part.rglob("*.py")))]
    )
