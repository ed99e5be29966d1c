"""Read the lines that tracer.cpp writes, and find the machine code of each launch."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from xbackend.errors import UsageError
from xbackend.isa.cubin import code_digests
from xbackend.model.code.kernel import LaunchFacts
from xbackend.model.overlap import covered

KERNEL, MEMSET, MEMCPY = "kernel", "memset", "memcpy"
# CUpti_ActivityMemcpyKind.
_DIRECTIONS = {1: "HtoD", 2: "DtoH", 8: "DtoD", 9: "HtoH", 10: "PtoP"}
# CUpti_ActivityMemoryKind, as torch.profiler spells it.
_MEMORIES = ("Unknown", "Pageable", "Pinned", "Device", "Array", "Managed", "Device Static", "Managed Static")
_NOT_SMALL = 1 << 32
_UNSEEN = "its code was loaded before tracing began, or the driver did not hand it over"


@dataclass(frozen=True)
class LoadedFunction:
    """A kernel as the driver holds it. Several may share a name, as a Triton kernel's configurations do."""

    name: str
    # The file name of the library that launched it.
    library: str = ""
    # The module that it was taken from, if the driver was asked for it by module.
    module: int | None = None
    # The modules that were loaded between the launch before its first one and that.
    fresh_modules: tuple[int, ...] = ()


class Placement(NamedTuple):
    """A record's stream, and what else it tells while a program's steps are followed."""

    # The number of the call that launched it. All kernels of a graph's replay have the same.
    correlation: int = 0
    device: int = 0
    stream: int = 0
    # 0 outside a CUDA graph.
    graph: int = 0
    bytes: int = 0
    source_memory: int = 0
    target_memory: int = 0


class HostWait(NamedTuple):
    """A call of the driver that held the host: a synchronisation, or a slow copy."""

    correlation: int
    time_ns: int
    is_synchronisation: int


@dataclass(frozen=True)
class Activity(LaunchFacts):
    """One kernel, memset or copy. It has no time if CUPTI gave no record of it."""

    kind: str
    name: str
    time_us: float | None
    registers: int | None = None
    function: LoadedFunction | None = None
    # On CUPTI's clock, which is the same for all streams.
    start_ns: int = 0
    placement: Placement = field(default=Placement(), compare=False)

    @property
    def full_name(self) -> str:
        """Its name, with the kinds of memory of a copy or a memset."""
        source, target = (_MEMORIES[each if each < len(_MEMORIES) else 0] for each in self.placement[-2:])
        return self.name + {KERNEL: "", MEMSET: f" ({target})", MEMCPY: f" ({source} -> {target})"}[self.kind]

    @property
    def end_ns(self) -> int:
        return self.start_ns + round(1000 * (self.time_us or 0))


def busy_us(activities: Iterable[Activity]) -> float:
    """The time during which at least one of them ran."""
    in_order = sorted(activities, key=lambda each: each.start_ns)
    return covered((each.start_ns, each.end_ns) for each in in_order) / 1000


@dataclass(frozen=True)
class LoadedCode:
    """Where a function's machine code is, or why that is not known."""

    name: str
    library: str
    cubin: Path | None = None
    code_sha256: str | None = None
    why_missing: str = ""
    # One launch of the function, without its grid, on which no analysis depends.
    launch: LaunchFacts = field(default_factory=LaunchFacts)

    def as_in(self, launch: LaunchFacts) -> "LoadedCode":
        """This code, as that launch used it."""
        return replace(self, launch=replace(launch.facts, grid=()))


class Trace:
    def __init__(self, folder: Path) -> None:
        self._folder, self._offset = folder, 0
        self._names: dict[int, str] = {}
        self._loaders: dict[int, str] = {}
        self._fresh: list[int] = []
        self._functions: dict[int, LoadedFunction] = {}
        self._launched: dict[int, Activity] = {}
        # A graph's replay is one call, so its kernels are recognised by how they were captured.
        self._nodes: dict[tuple[object, ...], dict[LoadedFunction, Activity]] = {}
        self._digests: dict[int, dict[str, str]] = {}
        # Why CUPTI did not let the tracer start, and how many records it could not deliver.
        self.refusal = ""
        self.dropped = 0
        # The launches that were captured into graphs, and the host's waits, in order.
        self.captured: list[Activity] = []
        self.waits: list[HostWait] = []
        # When the host entered and left each launching call of a timed step, by its correlation id.
        self.host_calls: dict[int, tuple[int, int]] = {}

    def read(self) -> list[Activity]:
        """The activities since the last call, in the order in which they started."""
        with (self._folder / "events").open("rb") as events:
            events.seek(self._offset)
            # A process that was killed may have left half a line.
            text = events.read().rpartition(b"\n")[0]
        self._offset += len(text) + 1 if text else 0
        started: list[Activity] = []
        unmatched: list[tuple[int, ...]] = []
        for line in text.decode(errors="replace").split("\n") if text else ():
            kind, *fields = line.split("\t")
            if kind == "name":
                self._names[int(fields[0])] = fields[1]
            elif kind == "refused":
                self.refusal = fields[0]
            elif kind == KERNEL and not self._call_of(*(numbers := tuple(map(int, fields)))):
                # Another thread may flush a kernel's record before its launch has been written down.
                unmatched.append(numbers)
            elif found := self._event(kind, *map(int, fields)):
                started.append(found)
        started += [self._kernel(*numbers) for numbers in unmatched]
        unrecorded, self._launched = self._launched.values(), {}
        return [*sorted(started, key=lambda each: each.start_ns), *unrecorded]

    def _event(self, kind: str, *fields: int) -> Activity | None:
        if kind == KERNEL:
            return self._kernel(*fields)
        if kind in (MEMSET, MEMCPY):
            name = "Memset" if kind == MEMSET else f"Memcpy {_DIRECTIONS.get(fields[2], '')}".strip()
            placement = Placement(*fields[2 if kind == MEMSET else 3 :])
            return Activity(kind, name, _microseconds(*fields[:2]), start_ns=fields[0], placement=placement)
        if kind == "wait":
            self.waits.append(HostWait(*fields))
        elif kind == "host":
            self.host_calls[fields[0]] = fields[1], fields[2]
        elif kind == "module":
            self._loaders[fields[0]] = self._names[fields[1]]
            self._fresh.append(fields[0])
        elif kind == "function":
            number, name_number, library, module = fields
            self._functions[number] = LoadedFunction(
                self._names[name_number],
                self._names[library],
                None if module < 0 else module,
                tuple(self._fresh),
            )
        elif kind in ("launch", "node"):
            self._fresh.clear()
            function, grid, block, shared = self._functions[fields[1]], fields[2:5], fields[5:8], fields[8]
            arguments = tuple(None if value == _NOT_SMALL else value for value in fields[9:])
            launch = Activity(
                KERNEL,
                function.name,
                None,
                None,
                function,
                placement=Placement(fields[0]),
                grid=grid,
                block=block,
                shared_bytes=shared,
                arguments=arguments,
            )
            if kind == "node":
                self.captured.append(launch)
                self._nodes.setdefault((function.name, grid, block, shared), {})[function] = launch
            else:
                self._launched[fields[0]] = launch
        elif kind == "dropped":
            self.dropped += fields[0]
        return None

    def _call_of(self, correlation: int, name_number: int, *record: int) -> Activity | None:
        """The launch, or the graph's node, that a kernel's record belongs to."""
        captured = self._nodes.get((self._names[name_number], record[2:5], record[5:8], record[8]), {})
        return self._launched.get(correlation) or (
            next(iter(captured.values())) if len(captured) == 1 else None
        )

    def _kernel(self, correlation: int, name_number: int, start: int, end: int, *launch: int) -> Activity:
        name, grid, block = self._names[name_number], launch[:3], launch[3:6]
        dynamic, static, registers, *placement = launch[6:]
        called = self._call_of(correlation, name_number, start, end, *launch)
        self._launched.pop(correlation, None)
        function, arguments = (called.function, called.arguments) if called else (LoadedFunction(name), ())
        time_us = _microseconds(start, end)
        return Activity(
            KERNEL,
            name,
            time_us,
            registers,
            function,
            start,
            Placement(*placement),
            grid=grid,
            block=block,
            shared_bytes=dynamic + static,
            arguments=arguments,
        )

    def code_of(self, launch: Activity) -> LoadedCode | None:
        """The machine code that a launch ran, or None for a memset or a copy."""
        if launch.function is None:
            return None
        return self.code_of_function(launch.function).as_in(launch)

    def code_of_function(self, function: LoadedFunction) -> LoadedCode:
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
    """The duration, or None without timestamps, as for a kernel that had not ended when its process did."""
    return (end_ns - start_ns) / 1000 if 0 < start_ns <= end_ns else None
