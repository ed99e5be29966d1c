"""Analyse a file's functions. A large file is shared among processes, each taking some by their names."""

import gc
import os
import pickle
import re
import subprocess
import sys
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from xbackend.errors import ToolError, UsageError, unknown_choice
from xbackend.isa import kinds
from xbackend.isa.instruction import Function
from xbackend.isa.resources import Resources
from xbackend.model.arch import arch_number
from xbackend.model.intent import Intent
from xbackend.model.key import FRONTENDS
from xbackend.model.reading import KernelReading
from xbackend.runner.worker import import_path
from xbackend.toolchain.calibrations import calibration_for
from xbackend.toolchain.cores import usable_cores
from xbackend.toolchain.inputs import Input, open_input

if TYPE_CHECKING:
    from xbackend.analysis.code import Code

# Below this, starting another process costs more than it saves.
_BYTES_FOR_EACH_SHARE = 16 << 20
_MOST_SHARES = 4
_HELPER = "from xbackend.runner.share import serve; serve()"


@dataclass(frozen=True)
class Query:
    intent: Intent | None = None
    kernel: str | None = None
    arch: str | None = None
    frontend: str | None = None
    with_listing: bool = False
    keep_code: bool = False

    def __post_init__(self) -> None:
        if self.arch is not None and not arch_number(self.arch):
            raise UsageError(f"cannot read the architecture {self.arch!r}; write it as sm_90")
        if self.frontend not in (None, *FRONTENDS):
            raise unknown_choice("frontend", self.frontend, FRONTENDS)

    def has_arch(self, arch: str | None) -> bool:
        """sm_90 also selects sm_90a. Code that states no architecture may be of any."""
        return self.arch is None or arch is None or self.arch in (arch, arch.rstrip("af"))

    def may_want(self, name: str, arch: str | None) -> bool:
        """Names are still mangled here, so only the plain part of the wanted name can be looked for."""
        stem = re.split(r"[<(]", self.kernel or "")[0].rpartition("::")[2].rpartition(" ")[2]
        # A cubin's header leaves out the "a".
        return stem in name and (self.has_arch(arch) or arch == (self.arch or "").rstrip("af"))


@dataclass(frozen=True)
class Found:
    reading: KernelReading
    is_kernel: bool
    code: "Code | None"
    # Where the file holds the kernel's PTX as well as its SASS.
    ptx_code: "Code | None" = None


def read_function(function: Function, resources: Resources, kind: str, query: Query) -> Found:
    from xbackend.analysis.code import study
    from xbackend.analysis.reading import read_kernel

    code = study(function)
    frontend = query.frontend or ("triton" if kind == kinds.TRITON_SASS else None)
    reading = read_kernel(
        code,
        query.intent,
        resources,
        frontend,
        query.with_listing,
        calibration_for(function.arch or query.arch),
    )
    return Found(reading, function.is_kernel, code if query.keep_code else None)


def read_all(source: Input, query: Query, jobs: int | None) -> list[Found]:
    """In the file's order. Afterwards `source` has seen every function."""
    shares = min(
        jobs or min(usable_cores(), _MOST_SHARES), source.path.stat().st_size // _BYTES_FOR_EACH_SHARE
    )
    # Each share would unpack a library anew, and nvdisasm already keeps the other cores busy there.
    if shares < 2 or query.keep_code or query.kernel or not source.is_text():
        return _read(source, query)
    source.wanted = partial(_is_in_share, query, 0, shares)
    with ThreadPoolExecutor(shares - 1) as pool:
        others = [pool.submit(_ask_helper, source.path, query, share, shares) for share in range(1, shares)]
        found = _read(source, query)
        found += [each for other in others for each in other.result()]
    order = {seen: position for position, seen in enumerate(source.seen)}
    first = {name: position for (name, _), position in reversed(order.items())}
    return sorted(
        found, key=lambda f: order.get((f.reading.name, f.reading.arch), first.get(f.reading.name, 0))
    )


def _read(source: Input, query: Query) -> list[Found]:
    with _seldom_collecting():
        return [read_function(function, Resources(), source.kind, query) for function in source]


def _is_in_share(query: Query, share: int, shares: int, name: str, arch: str | None) -> bool:
    return zlib.crc32(name.encode(errors="replace")) % shares == share and query.may_want(name, arch)


def _ask_helper(*request: object) -> list[Found]:
    done = subprocess.run(
        [sys.executable, "-P", "-c", _HELPER],
        input=pickle.dumps(request),
        capture_output=True,
        env={**os.environ, "PYTHONPATH": import_path()},
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ToolError(f"a helper process failed ({said or done.returncode}); try --jobs 1")
    found: list[Found] = pickle.loads(done.stdout)
    return found


def serve() -> None:
    path: Path
    path, query, share, shares = pickle.load(sys.stdin.buffer)
    with open_input(path, partial(_is_in_share, query, share, shares)) as source:
        pickle.dump(_read(source, query), sys.stdout.buffer)


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Analysis makes millions of objects and few cycles, so collecting at the usual rate is wasted."""
    usual = gc.get_threshold()
    gc.set_threshold(1_000_000, 50, 50)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
