"""In a worker: what a cell took to write and to compile."""

import inspect
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from xbackend.analysis.sources.written import (
    handwritten_ptx,
    line_count,
    lines_named_by,
    needed_definitions,
    without_other_kernels,
)
from xbackend.inputs.text import decoded
from xbackend.model.code.build import Build
from xbackend.model.launch import Launch
from xbackend.model.runs.record import Effort

# The backends that this process has compiled for.
_STARTED: set[str] = set()


def processor_seconds() -> float:
    """Of this process and its finished children. Unlike the wall time, it hardly grows with other work."""
    return sum(os.times()[:4])


def effort_of(
    backend: str, launch: Launch, builds: Sequence[Build], files: Iterable[Path], seconds: float
) -> Effort:
    """`files` are the user's own, and `seconds` is what compiling took."""
    texts = {path: decoded(path.read_bytes()) or "" for path in {each.resolve() for each in files}}
    # Line information misses Numba's device functions, and a baseline has none.
    held = list(_held_by([launch.kernel, *launch.constants.values()], texts, set()))
    codes = (each.__code__ for each in held if inspect.isfunction(each))
    ptx = [without_other_kernels(each.ptx or "", each.kernel) for each in builds]
    lines = {(Path(each.co_filename).name, each.co_firstlineno) for each in codes}.union(
        *map(lines_named_by, ptx)
    )
    needed = needed_definitions(
        texts, lines, re.findall(r"\w+", launch.kernel) if isinstance(launch.kernel, str) else ()
    )
    strings = (
        *(text for each in needed for text in each.strings),
        *(each for each in held if isinstance(each, str)),
    )
    is_first = backend not in _STARTED
    _STARTED.add(backend)
    return Effort(
        source_lines=line_count(needed) or None,
        inline_ptx=handwritten_ptx("\n".join(ptx), strings) if needed and all(ptx) else None,
        compile_s=round(seconds, 2),
        is_first_compile=is_first,
    )


def python_function(kernel: Any) -> Any:
    """The function inside a kernel or device function, or else the object itself."""
    inner = (getattr(kernel, name, None) for name in ("py_func", "fn", "__wrapped__"))
    return next(filter(inspect.isfunction, inner), kernel)


def _held_by(values: Iterable[Any], files: Collection[Path], seen: set[int]) -> Iterator[Any]:
    """The strings and the user's functions among these values, and in those functions' closures."""
    for value in map(python_function, values):
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, str):
            yield value
        elif inspect.isfunction(value) and Path(value.__code__.co_filename).resolve() in files:
            yield value
            yield from _held_by(_closure(value), files, seen)
        elif isinstance(value, partial):
            yield from _held_by((value.func, *value.args, *value.keywords.values()), files, seen)
        elif isinstance(value, tuple | list):
            yield from _held_by(value, files, seen)


def _closure(function: Any) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        # A variable that was never assigned has no value.
        with suppress(ValueError):
            yield cell.cell_contents
