"""Load a suite by path. The built-in one and a user's take the same route."""

import importlib
import importlib.machinery
import importlib.util
import math
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType

from xbackend.errors import Unsupported, UsageError, unknown_choice
from xbackend.model.frontend import backends, frontends
from xbackend.model.launch import Launch
from xbackend.model.runs.key import CellKey, digest
from xbackend.suite.probe import Named, Probe


@cache
def builtin_root() -> Path:
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "builtin-suite"
    return in_wheel if in_wheel.is_dir() else package.parent / "kernels"


@dataclass(frozen=True)
class Suite:
    root: Path

    @classmethod
    def open(cls, folder: str | os.PathLike[str] | None = None) -> "Suite":
        suite = cls(builtin_root() if folder is None else Path(folder).resolve())
        if not suite.probe_names():
            raise UsageError(
                f"{suite.root} is not a suite: it needs probes/NAME.py "
                f"beside a frontend's folder ({', '.join(frontends())})"
            )
        # A long-lived caller may have edited the suite since it was last read.
        for name in [name for name in sys.modules if name.partition(".")[0] == suite._package]:
            del sys.modules[name]
        importlib.invalidate_caches()
        return suite

    @property
    def name(self) -> str:
        """The suite's folder name, or "" for the built-in suite."""
        return "" if self.root == builtin_root() else self.root.name

    def probe_names(self) -> list[str]:
        stems = (path.stem for path in (self.root / "probes").glob("*.py"))
        return sorted(stem for stem in stems if stem.isidentifier() and not stem.startswith("_"))

    def probe(self, name: str) -> Probe:
        if name not in self.probe_names():
            raise unknown_choice("probe", name, self.probe_names())
        try:
            probe = getattr(self._module("probes", name), "PROBE", None)
        except Exception as error:
            raise UsageError(f"probes/{name}.py cannot be loaded: {self.explain(error)}") from error
        if not isinstance(probe, Probe):
            raise UsageError(f"probes/{name}.py must define PROBE = Probe(...); start a helper's name with _")
        return probe

    def declaration(self, backend: str, probe: str) -> Path:
        """The Python file that declares this backend's variants."""
        return self.root / backend / f"{probe}.py"

    def kernel_source(self, backend: str, probe: str) -> Path:
        """The file that holds the kernels: one of the frontend's own kind, or else the declaration."""
        return self.root / backend / f"{probe}{backends()[backend].source_suffix or '.py'}"

    def sources(self, key: CellKey) -> list[Path]:
        """The variant's own files, of those that exist, with the kernel's first."""
        paths = (self.kernel_source(key.backend, key.probe), self.declaration(key.backend, key.probe))
        return [path for path in dict.fromkeys(paths) if path.is_file()]

    def files(self, key: CellKey) -> list[Path]:
        """The files that a build of this cell starts from."""
        return [*self.sources(key), self.root / "probes" / f"{key.probe}.py"]

    def launch(self, key: CellKey) -> Launch:
        """The launch that the cell's variant declares. This imports its compiler."""
        file = f"{key.backend}/{key.probe}.py"
        if not self.declaration(key.backend, key.probe).is_file():
            raise Unsupported(f"the suite has no {file}")
        declare = getattr(self._module(key.backend, key.probe), key.variant, None)
        if declare is None:
            raise Unsupported(f"{file} has no function {key.variant}")
        probe, block = self.probe(key.probe), key.changed_options.get("block")
        p = Named(probe.code_parameters(key.parameters) | ({"block": block} if block else {}))
        with _without_bytecode():
            launch = declare(p, Named({tensor.name: tensor for tensor in probe.tensors(p)}))
        if not isinstance(launch, Launch):
            raise UsageError(f"{key.variant} in {file} must return a Launch")
        if block and (threads := math.prod(launch.block_dimensions)) != block:
            raise Unsupported(f"its block is fixed at {threads} threads")
        if lacking := [
            each for each in launch.features if each not in backends()[key.backend].launch_features
        ]:
            raise Unsupported(f"the backend {key.backend} cannot launch with {' or '.join(lacking)}")
        if objection := launch.objection_to(key.arch):
            raise Unsupported(objection)
        return launch

    def explain(self, error: BaseException) -> str:
        """One line for an error, with the suite's line that raised it."""
        frames = [
            f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).is_relative_to(self.root)
        ]
        where = f" ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else ""
        return f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0]}{where}"

    @property
    def _package(self) -> str:
        # A private package keeps the frontends' folders from shadowing the packages of the same names.
        return f"xbackend_suite_{digest(self.root)[:8]}" if self.name else "xbackend_kernels"

    def _module(self, folder: str, name: str) -> ModuleType:
        if self._package not in sys.modules:
            spec = importlib.machinery.ModuleSpec(self._package, None, is_package=True)
            spec.submodule_search_locations = [str(self.root)]
            sys.modules[self._package] = importlib.util.module_from_spec(spec)
        with _without_bytecode():
            return importlib.import_module(f"{self._package}.{folder}.{name}")


@contextmanager
def _without_bytecode() -> Iterator[None]:
    """Write no bytecode meanwhile: cached bytecode can miss an edit made within the same second."""
    previous, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = previous
