"""The cache key of a cell's build: what is known of it before it is compiled. This imports no frontend."""

import hashlib
from pathlib import Path

from xbackend.model.runs.key import CellKey, digest
from xbackend.suite.loader import Suite
from xbackend.toolchain.tools import program_version
from xbackend.toolchain.versions import own_digest
from xbackend.workers.jobs.environment import Environment


class BuildKeys:
    def __init__(self, suite: Suite, environment: Environment, ptxas: Path | None = None) -> None:
        self._suite, self._folders = suite, environment.folders
        self._contents: dict[tuple[str, str], str] = {}
        self._common = digest(
            environment.versions,
            environment.variables,
            own_digest(),
            ptxas and (program_version(ptxas), _hash(ptxas)),
        )

    def of(self, key: CellKey) -> str:
        if (place := (key.backend, key.probe)) not in self._contents:
            contents = [(path.name, _hash(path)) for path in self._suite.files(key)]
            self._contents[place] = digest(contents, self._folders.get(key.backend))
        parameters = self._suite.probe(key.probe).code_parameters(key.parameters)
        return digest(self._common, self._contents[place], key.name, key.arch, parameters, key.options)


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
