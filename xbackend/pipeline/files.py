"""Analyse a file's functions. A large file is shared among processes, each taking some by their names."""

import gc
import os
import pickle
import subprocess
import sys
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from xbackend.errors import ToolError
from xbackend.inputs.files import Input, open_input
from xbackend.inputs.query import Found, Query, read_function
from xbackend.isa.resources import Resources
from xbackend.toolchain.tools import usable_cores
from xbackend.workers.process import import_path

# Below this, starting another process costs more than it saves.
_BYTES_FOR_EACH_SHARE = 16 << 20
_MOST_SHARES = 4
_HELPER = "from xbackend.pipeline.files import serve; serve()"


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
