"""Read the lines that tracer.cpp writes, and find the machine code of each launch."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from xbackend.errors import UsageError
from xbackend.isa.cubin import code_digests

KERNEL, MEMSET, MEMCPY = "kernel", "memset", "memcpy"
# CUpti_ActivityMemcpyKind.
_DIRECTIONS = {1: "HtoD", 2: "DtoH", 8: "DtoD", 9: "HtoH", 10: "PtoP"}
_NOT_SMALL = 1 << 32
_UNSEEN = "its code was loaded before tracing began, or the driver did not hand it over"


@dataclass(frozen=True)
class Function:
    """A kernel as the driver holds it. Several may share a name, as a Triton kernel's configurations do."""

    name: str
    # The file name of the library that launched it.
    library: str = ""
    # The module that it was taken from, if the driver was asked for it by module.
    module: int | None = None
    # The modules that were loaded between the launch before its first one and that.
    fresh_modules: tuple[int, ...] = ()


@dataclass(frozen=True)
class Activity:
    """One kernel, memset or copy. It has no time if CUPTI gave no record of it."""

    kind: str
    name: str
    time_us: float | None
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    shared_bytes: int | None = None
    registers: int | None = None
    function: Function | None = None
    # Each parameter's value, if it is a small integer.
    arguments: tuple[int | None, ...] = ()


@dataclass(frozen=True)
class LoadedCode:
    """Where a function's machine code is, or why that is not known."""

    name: str
    library: str
    cubin: Path | None = None
    code_sha256: str | None = None
    why_missing: str = ""
    # Of one launch of it.
    arguments: tuple[int | None, ...] = ()
    block: tuple[int, ...] = ()
    shared_bytes: int = 0

    def as_in(self, launch: Activity) -> "LoadedCode":
        return replace(
            self, arguments=launch.arguments, block=launch.block, shared_bytes=launch.shared_bytes or 0
        )


class Trace:
    def __init__(self, folder: Path) -> None:
        self._folder, self._offset = folder, 0
        self._names: dict[int, str] = {}
        self._loaders: dict[int, str] = {}
        self._fresh: list[int] = []
        self._functions: dict[int, Function] = {}
        self._launched: dict[int, Activity] = {}
        # A graph's replay is one call, so its kernels are recognised by how they were captured.
        self._nodes: dict[tuple[object, ...], dict[Function, Activity]] = {}
        self._digests: dict[int, dict[str, str]] = {}
        # Why CUPTI did not let the tracer start, and how many records it could not deliver.
        self.refusal = ""
        self.dropped = 0

    def read(self) -> list[Activity]:
        """What is new since the last call, in the order in which it started."""
        with (self._folder / "events").open("rb") as events:
            events.seek(self._offset)
            # A process that was killed may have left half a line.
            text = events.read().rpartition(b"\n")[0]
        self._offset += len(text) + bool(text)
        started: list[tuple[int, Activity]] = []
        for line in text.decode(errors="replace").split("\n") if text else ():
            kind, *fields = line.split("\t")
            if kind == "name":
                self._names[int(fields[0])] = fields[1]
            elif kind == "refused":
                self.refusal = fields[0]
            elif found := self._event(kind, *map(int, fields)):
                started.append(found)
        unrecorded, self._launched = self._launched.values(), {}
        return [*(activity for _, activity in sorted(started, key=lambda pair: pair[0])), *unrecorded]

    def _event(self, kind: str, *fields: int) -> tuple[int, Activity] | None:
        if kind == KERNEL:
            return self._kernel(*fields)
        if kind in (MEMSET, MEMCPY):
            name = "Memset" if kind == MEMSET else f"Memcpy {_DIRECTIONS.get(fields[2], '')}".strip()
            return fields[0], Activity(kind, name, _microseconds(*fields[:2]))
        if kind == "module":
            self._loaders[fields[0]] = self._names[fields[1]]
            self._fresh.append(fields[0])
        elif kind == "function":
            number, name_number, library, module = fields
            self._functions[number] = Function(
                self._names[name_number],
                self._names[library],
                None if module < 0 else module,
                tuple(self._fresh),
            )
        elif kind in ("launch", "node"):
            self._fresh.clear()
            function, grid, block, shared = self._functions[fields[1]], fields[2:5], fields[5:8], fields[8]
            arguments = tuple(None if value == _NOT_SMALL else value for value in fields[9:])
            launch = Activity(KERNEL, function.name, None, grid, block, shared, None, function, arguments)
            if kind == "node":
                self._nodes.setdefault((function.name, grid, block, shared), {})[function] = launch
            else:
                self._launched[fields[0]] = launch
        elif kind == "dropped":
            self.dropped += fields[0]
        return None

    def _kernel(
        self, correlation: int, name_number: int, start: int, end: int, *launch: int
    ) -> tuple[int, Activity]:
        name, grid, block = self._names[name_number], launch[:3], launch[3:6]
        dynamic, static, registers = launch[6:]
        nodes = list(self._nodes.get((name, grid, block, dynamic), {}).values())
        called = self._launched.pop(correlation, None) or (nodes[0] if len(nodes) == 1 else None)
        function, arguments = (called.function, called.arguments) if called else (Function(name), ())
        time_us = _microseconds(start, end)
        return start, Activity(
            KERNEL, name, time_us, grid, block, dynamic + static, registers, function, arguments
        )

    def code_of(self, launch: Activity) -> LoadedCode | None:
        """None for a memset or a copy."""
        if launch.function is None:
            return None
        return self.code_of_function(launch.function).as_in(launch)

    def code_of_function(self, function: Function) -> LoadedCode:
        unknown = LoadedCode(function.name, function.library)
        holders = [module for module in self._loaders if function.name in self._digests_of(module)]
        for likely in (
            [module for module in holders if module == function.module],
            holders,
            own := [module for module in holders if self._loaders[module] == function.library],
            [module for module in own or holders if module in function.fresh_modules],
        ):
            digests = {self._digests[module][function.name] for module in likely}
            if len(digests) == 1:
                library = function.library or self._loaders[likely[0]]
                return LoadedCode(function.name, library, self._cubin(likely[0]), digests.pop())
        ambiguous = f"{len(holders)} loaded modules hold different code of this name, and any may have run"
        return replace(unknown, why_missing=ambiguous if holders else _UNSEEN)

    def _cubin(self, module: int) -> Path:
        return self._folder / f"{module}.cubin"

    def _digests_of(self, module: int) -> dict[str, str]:
        if module not in self._digests:
            self._digests[module] = {}
            with suppress(UsageError):
                self._digests[module] = code_digests(self._cubin(module).read_bytes())
        return self._digests[module]


def _microseconds(start_ns: int, end_ns: int) -> float | None:
    """A kernel that had not ended when its process did has no timestamps."""
    return (end_ns - start_ns) / 1000 if 0 < start_ns <= end_ns else None
