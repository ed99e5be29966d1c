"""Any file that holds GPU code, recognised by its content and read one function at a time."""

import gzip
import os
import stat
import sys
import tempfile
import warnings
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

from xbackend.errors import ToolError, UsageError
from xbackend.inputs import kinds
from xbackend.inputs.dump import Dump
from xbackend.inputs.ncu_metrics import CountedLaunch, parse_metrics
from xbackend.inputs.text import (
    Piece,
    detect_encoding,
    lines_of,
    read_pieces,
    sample_of,
    without_line_numbers,
)
from xbackend.isa.cubin import CubinFunction, arch_of, functions_in, source_files
from xbackend.isa.instruction import Function
from xbackend.isa.resources import Usage
from xbackend.isa.sass.parse import Wanted
from xbackend.isa.source_files import file_names, name_alone, named_files, unescaped
from xbackend.model.words import count
from xbackend.toolchain.files import GZIP_SUFFIX, why_unreadable
from xbackend.toolchain.tools import find_tool, run_tool, usable_cores

STANDARD_INPUT = "-"
# The largest CUDA libraries are under 1 GiB.
SIZE_LIMIT = 8 << 30
_HEAD_BYTES = 4096
# A piece is passed over several times. A small one stays in the processor's cache, and its memory is reused.
_PIECE_CHARACTERS = 1 << 16
# A text's kind is looked for in larger pieces, and in many, since a program's log may come first.
_KIND_CHARACTERS, _MOST_PIECES = 1 << 18, 1024
_SLOW_INSTRUCTIONS = 3_000_000
# Beyond this, a binary's PTX is read only if it has no machine code.
_PTX_TOO_BYTES = 16 << 20
_ACCEPTED = "give SASS, PTX, a cubin, a fatbin, a program or library, or a log of ptxas -v"


class Input:
    """An opened file, which yields its functions once.

    Afterwards `usages` holds its resource reports, `launches` any profiler's counters, and `seen` all its
    functions.
    """

    def __init__(self, path: Path, label: str, scratch: Path, wanted: Wanted, arch: str | None) -> None:
        self.path, self._label, self._scratch, self.wanted, self._arch = path, label, scratch, wanted, arch
        self.kind = self._encoding = ""
        self.usages: list[Usage] = []
        self.launches: list[CountedLaunch] = []
        self.seen: dict[tuple[str, str | None], None] = {}

    def is_text(self) -> bool:
        with self.path.open("rb") as stream:
            return kinds.binary_kind(stream.read(_HEAD_BYTES)) is None

    def __iter__(self) -> Iterator[Function]:
        with self.path.open("rb") as stream:
            head = sample_of(stream)
        if kind := kinds.binary_kind(head):
            self.kind = kind
            yield from self._binary()
        elif other := kinds.other_binary(head):
            raise UsageError(f"{self._label} is {other[0]}; {other[1]}")
        elif (encoding := detect_encoding(head)) is None:
            raise UsageError(f"{self._label} is a binary file of no known kind; {_ACCEPTED}")
        else:
            yield from self._text(encoding)

    def cubins(self) -> list[Path]:
        """The machine code in a cubin or a binary. A text has none."""
        with self.path.open("rb") as stream:
            self.kind = kinds.binary_kind(stream.read(_HEAD_BYTES)) or ""
        return [self.path] if self.kind == kinds.CUBIN else self._extract() if self.kind else []

    @cached_property
    def source_files(self) -> list[Path]:
        """The files that a cubin's or a text's line information names. A text is read again for them."""
        if self._encoding:
            return [Path(unescaped(each)) for each in _named_in(self.path, self._encoding)]
        return source_files(self.path.read_bytes()) if self.kind == kinds.CUBIN else []

    def _select(self, dump: Dump) -> Iterator[Function]:
        return (function for function in dump if self._note(function.name, function.arch))

    def _note(self, name: str, arch: str | None) -> bool:
        self.seen[name, arch] = None
        return self.wanted(name, arch)

    def _text(self, encoding: str) -> Iterator[Function]:
        self._encoding = encoding
        self.kind = kinds.text_kind(islice(_pieces(self.path, encoding, _KIND_CHARACTERS), _MOST_PIECES))
        pieces: Iterable[Piece] = _pieces(self.path, encoding)
        if self.kind in kinds.NCU_PAGES:
            pieces = list(pieces)
            self._read_counters(lines_of(pieces))
            if self.kind != kinds.NCU_SOURCE:
                return
        else:
            pieces = map(without_line_numbers, pieces)
        dump = Dump(self.kind, pieces, self._note, _source_namer(self.path, encoding))
        yield from self._select(dump)
        self.usages = dump.usages
        if not self.seen:
            self.seen = {(usage.name, usage.arch): None for usage in self.usages}
        if self.seen:
            return
        head = "\n".join(lines_of(islice(_pieces(self.path, encoding, _KIND_CHARACTERS), 2)))
        if not head.strip():
            raise UsageError(f"{self._label} is empty; check the command that wrote it")
        if other := kinds.other_text(head):
            raise UsageError(f"{self._label} is {other[0]}, not a listing; {other[1]}")
        what = (
            "text with no GPU code" if self.kind == kinds.SASS else f"{self.kind} text with no function in it"
        )
        raise UsageError(f"{self._label} is {what}; {_ACCEPTED}")

    def _read_counters(self, lines: list[str]) -> None:
        self.launches = parse_metrics(lines)
        if not self.launches and self.kind != kinds.NCU_SOURCE:
            raise UsageError(
                f"{self._label} is an {self.kind} with no kernel or no values in it; "
                "profile again, and export all its columns"
            )
        if any(launch.lacks_time_unit for launch in self.launches):
            warnings.warn(
                f"{self._label} does not give the unit of its times, so they are unknown; "
                "export it again, and keep the units that Nsight Compute writes",
                stacklevel=2,
            )

    def _binary(self) -> Iterator[Function]:
        cubins = self.cubins()
        jobs, instructions = [], 0
        for cubin in cubins:
            content = cubin.read_bytes()
            arch, functions = arch_of(content), functions_in(content)
            self.seen.update({(function.name, arch): None for function in functions})
            chosen = [function for function in functions if self.wanted(function.name, arch)]
            instructions += sum(len(function.code) for function in chosen) // 16
            if chosen:
                indices = (
                    [function.symbol_index for function in chosen] if len(chosen) < len(functions) else []
                )
                jobs.append((cubin, indices, [replace(function, code=b"") for function in chosen]))
        if instructions > _SLOW_INSTRUCTIONS:
            warnings.warn(
                f"{instructions:,} instructions take a while; --kernel and --arch select fewer", stacklevel=2
            )
        yield from self._disassemble(jobs)
        if self.kind != kinds.CUBIN and (not cubins or self.path.stat().st_size < _PTX_TOO_BYTES):
            self._cuobjdump("--dump-ptx", output=self._scratch / "ptx")
            yield from self._select(Dump(kinds.CUOBJDUMP, _pieces(self._scratch / "ptx")))
        if not self.seen:
            raise UsageError(f"{self._label} ({self.kind}) holds no GPU function")

    def _extract(self) -> list[Path]:
        self._cuobjdump("--extract-elf", "all", *(("--gpu-architecture", self._arch) if self._arch else ()))
        if self._arch and not any(self._scratch.glob("*.cubin")):
            # Only to say which architectures it does have.
            self._cuobjdump("--extract-elf", "all")
        return sorted(self._scratch.glob("*.cubin"), key=lambda path: (len(path.name), path.name))

    def _cuobjdump(self, *arguments: str, output: Path | None = None) -> None:
        program = find_tool("cuobjdump")
        try:
            run_tool(program, *arguments, self.path.resolve(), cwd=self._scratch, output=output)
        except ToolError as error:
            if "does not contain device code" in str(error):
                raise UsageError(f"{self._label} is a program or library with no GPU code in it") from error
            if not any(
                harmless in str(error) for harmless in ("No ELF file", "No PTX file", "gpu-architecture")
            ):
                raise UsageError(f"cannot read {self._label} ({self.kind}): {error}") from error

    def _disassemble(self, jobs: list[tuple[Path, list[int], list[CubinFunction]]]) -> Iterator[Function]:
        """Yield the cubins' functions. nvdisasm works ahead on other cores, by a few listings at most."""
        from xbackend.toolchain.disassemble import disassemble_to

        workers = min(8, usable_cores())
        running: deque[tuple[Future[None], Path, list[CubinFunction]]] = deque()
        failures = 0
        with ThreadPoolExecutor(workers) as pool:
            for number, job in enumerate([*jobs, *[None] * workers]):
                if job is not None:
                    listing = self._scratch / f"{number}.sass"
                    running.append((pool.submit(disassemble_to, listing, job[0], job[1]), listing, job[2]))
                if not running or (job is not None and len(running) <= workers):
                    continue
                future, listing, functions = running.popleft()
                try:
                    future.result()
                except ToolError as error:
                    failures += 1
                    if failures == len(jobs):
                        raise
                    warnings.warn(f"skipped {count(len(functions), 'function')}: {error}", stacklevel=2)
                    continue
                yield from self._listed(listing, {function.name: function for function in functions})

    def _listed(self, listing: Path, functions: dict[str, CubinFunction]) -> Iterator[Function]:
        for function in Dump(kinds.NVDISASM, _pieces(listing), name_of=_source_namer(listing)):
            if function.name in functions:
                self.usages.append(Usage(function.name, function.arch, functions[function.name].resources))
                yield replace(function, parameters=functions[function.name].parameters)
        listing.unlink()


def _pieces(path: Path, encoding: str = "utf-8", characters: int = _PIECE_CHARACTERS) -> Iterator[Piece]:
    with path.open("rb") as stream:
        yield from read_pieces(stream, encoding, characters)


def _named_in(path: Path, encoding: str) -> set[str]:
    return {each for piece in _pieces(path, encoding) for each in named_files(piece.unusual)}


def _source_namer(path: Path, encoding: str = "utf-8") -> Callable[[str], str]:
    """A function from a source path in the listing to its short name. Its first call rereads the file."""

    @cache
    def names() -> dict[str, str]:
        return file_names(_named_in(path, encoding))

    return lambda source: names().get(source) or name_alone(source)


@contextmanager
def open_input(file: str | os.PathLike[str], wanted: Wanted, arch: str | None = None) -> Iterator[Input]:
    """Open a file, or standard input for "-". `wanted` selects functions; `arch` only saves unpacking."""
    is_piped = os.fspath(file) == STANDARD_INPUT
    label, path = "standard input" if is_piped else os.fspath(file), Path(file)
    with tempfile.TemporaryDirectory(prefix="xbackend-") as folder:
        scratch = Path(folder)
        try:
            if is_piped:
                path = _spool(sys.stdin.buffer, scratch, label)
            elif path.suffix == GZIP_SUFFIX:
                with gzip.open(path) as unpacked:
                    path = _spool(cast(BinaryIO, unpacked), scratch, label)
            elif not stat.S_ISREG(path.stat().st_mode):
                with path.open("rb") as stream:
                    path = _spool(stream, scratch, label)
            _check_size(path.stat().st_size, label)
            path.open("rb").close()
        except (OSError, EOFError, zlib.error) as error:
            raise UsageError(f"cannot read {label}: {why_unreadable(error)}") from error
        yield Input(path, label, scratch, wanted, arch)


def _check_size(size: int, label: str) -> None:
    if size > SIZE_LIMIT:
        raise UsageError(
            f"{label} is over the limit of {SIZE_LIMIT >> 30} GiB; dump one kernel or architecture of it"
        )


def _spool(stream: BinaryIO, scratch: Path, label: str) -> Path:
    """Copy the stream to a file, since a pipe can be read only once and NVIDIA's tools need a file."""
    path = scratch / "input"
    with path.open("wb") as copy:
        head = sample_of(stream)
        copy.write(head)
        # An endless device, such as /dev/zero, is refused by its first bytes.
        is_known = kinds.binary_kind(head) or detect_encoding(head)
        while is_known and (chunk := stream.read(1 << 20)):
            copy.write(chunk)
            _check_size(copy.tell(), label)
    return path
