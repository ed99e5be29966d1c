"""What the judge needs of a probe: the inputs that its rivals share, and each rival bound to them."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch

from xbackend.errors import UsageError, WrongResult
from xbackend.frontends.base import Request, probe_compiler
from xbackend.isa.cubin import code_digests
from xbackend.judge.guards import checksum, poison_free_memory
from xbackend.judge.observer import Announce, Observed, Observer
from xbackend.judge.tensors import type_name
from xbackend.judge.trial import GIVEN, Contestant, Trial
from xbackend.judge.verify import verify
from xbackend.judge.workspace import Workspace
from xbackend.model.code.kernel import Kernel
from xbackend.model.frontend import LIBRARY, is_frontend
from xbackend.model.launch import Launch
from xbackend.model.runs.key import CellKey, Value
from xbackend.model.runs.record import Check, Fault, Work
from xbackend.model.words import count
from xbackend.suite.loader import Suite
from xbackend.suite.probe import Named, Probe, Reference

if TYPE_CHECKING:
    from xbackend.workers.messages import MeasureJob

_SEEDS = {GIVEN: 20240, "newly drawn values": 20241}


def fill_inputs(probe: Probe, p: Named, tensors: Named, values: str = GIVEN) -> None:
    torch.manual_seed(_SEEDS[values])
    probe.fill(p, tensors)


class ProbeTensors:
    """A probe's tensors for one set of parameters, on a GPU or on the CPU."""

    def __init__(self, probe: Probe, key: CellKey, device: str) -> None:
        self._probe = probe
        self._p = p = Named(key.parameters)
        self.workspace = Workspace(probe.inputs(p), (*probe.outputs(p), *probe.readings(p)), device)
        tensors = {spec.name: self.workspace.tensor(spec) for spec in probe.tensors(p)}
        self._tensors = Named(tensors)
        self.outputs = {spec.name: tensors[spec.name] for spec in probe.outputs(p)}
        self._values: str | None = None
        self.checksums: dict[str, bytes] = {}
        self.load(GIVEN)

    def load(self, values: str) -> None:
        if values != self._values:
            fill_inputs(self._probe, self._p, self._tensors, values)
            self._values, self.checksums = values, self.workspace.input_checksums()

    def load_given(self) -> None:
        self.load(GIVEN)

    def check_inputs(self) -> None:
        now = self.workspace.input_checksums()
        if changed := [name for name, checksum in now.items() if checksum != self.checksums[name]]:
            raise WrongResult(f"the kernel changed its input {changed[0]}", Fault.INPUTS)

    def check_outputs(self, outputs: Mapping[str, Any], reference: Reference) -> Check:
        return verify(outputs, reference(self._p, self._tensors), self._probe.tolerance(self._p))

    def reference_of(self, key: CellKey) -> Reference:
        return self._probe.variant_of(key).reference or self._probe.reference

    def zeroing(self, launch: Launch, call: Callable[[], object]) -> Callable[[], object]:
        """The call, after the tensors that the launch wants zeroed."""
        zeroed = [self.workspace.tensor(spec) for spec in launch.zeroed]

        def zero_and_call() -> object:
            for tensor in zeroed:
                tensor.zero_()
            return call()

        return zero_and_call

    def dismiss(self, number: int) -> None:
        """Drop a failed cell. It may have written anywhere, so the inputs are filled again."""
        self._values = None


class Bench(ProbeTensors):
    """A group of rivals on the GPU."""

    def __init__(self, job: "MeasureJob", observer: Observer) -> None:
        self._job, self._suite, self._observer = job, Suite(job.suite), observer
        first = job.cells[0][0]
        super().__init__(self._suite.probe(first.probe), first, observer.device)
        self._passed: dict[Hashable, Check] = {}

    def admit(self, cell: int, announce: Announce) -> Trial:
        """Run the checks that come before timing."""
        entry = ProbeEntry(self, self._job.cells[cell][0], *self.bind(cell, {}))
        try:
            return Trial(entry, self._observer, announce, self._passed)
        except BaseException:
            self.dismiss(cell)
            raise

    def work(self, least_time_us: float) -> Work:
        """The work that the probe states. By default, the bytes written are those of its outputs."""
        stated = self._probe.work(self._p)
        written = stated.bytes_written or sum(each.nbytes for each in self.outputs.values())
        return replace(stated, bytes_written=min(written, stated.bytes_moved))

    def metrics(self, cell: int, announce: Announce) -> dict[str, float]:
        if self._probe.metrics is None or self._job.cells[cell][0].backend == LIBRARY:
            return {}
        calls: dict[str, Callable[[], object]] = {}

        def execute(**changes: Value) -> Named:
            if repr(changes) not in calls:
                calls[repr(changes)] = self.bind(cell, changes)[1]
            announce(True)
            calls[repr(changes)]()
            self._observer.synchronize()
            announce(False)
            return self._tensors

        return {name: float(value) for name, value in self._probe.metrics(self._p, execute).items()}

    def bind(self, cell: int, changes: dict[str, Value]) -> tuple[Launch, Callable[[], object]]:
        key, entry = self._job.cells[cell]
        backend = probe_compiler(key.backend)
        launch = self._suite.launch(replace(key, parameters={**key.parameters, **changes}))
        source = self._suite.kernel_source(key.backend, key.probe)
        folder = self._job.cache.root / entry.folder
        bound = backend.bind(
            Request(launch, key.arch, source, folder, key.options),
            self.workspace.arguments(launch),
            self._job.device.multiprocessors,
        )
        if bound.cubin:
            require_analysed_code(bound.cubin, entry.artifacts, key.backend)
        return launch, self.zeroing(launch, bound.call)


def require_analysed_code(cubin: bytes, analysed: Iterable[Kernel], backend: str) -> None:
    """Raise unless the cubin to launch holds each kernel's code. Names may be numbered, and differ."""
    if not {each.code_sha256 for each in analysed} <= set(code_digests(cubin).values()):
        raise UsageError(
            f"{backend} picked other code for this launch than was analysed; "
            "keep it from specialising on the arguments that vary"
        )


class ProbeEntry(Contestant):
    def __init__(self, bench: ProbeTensors, key: CellKey, launch: Launch, call: Callable[[], object]) -> None:
        self._bench, self._launch, self._call, self._reference = bench, launch, call, bench.reference_of(key)
        self.may_compile = not is_frontend(key.backend)
        self._sizes: list[int] = []

    def call(self) -> object:
        return self._call()

    def load(self, values: str) -> None:
        self._bench.load(values)

    def other_values(self) -> Iterable[str]:
        return [name for name in _SEEDS if name != GIVEN]

    def poison(self) -> None:
        self._bench.workspace.poison()
        poison_free_memory(self._sizes, self._bench.workspace.device)

    def learn(self, first: Observed) -> None:
        self.check_memory(first.returned)
        self._sizes = [each.nbytes for each in _tensors_in(first.returned)]

    def check_memory(self, returned: object, is_timed: bool = False) -> None:
        self._bench.workspace.check_guards()
        self._bench.check_inputs()

    def fingerprint(self, returned: object) -> Hashable:
        outputs = list(self._outputs(returned).values())
        return (
            id(self._reference),
            *self._bench.checksums.values(),
            *(each.dtype for each in outputs),
            checksum(outputs),
        )

    def check_values(self, returned: object) -> Check:
        return self._bench.check_outputs(self._outputs(returned), self._reference)

    def _outputs(self, returned: object) -> Mapping[str, Any]:
        outputs, result = self._bench.outputs, self._launch.result
        answer = self._bench.workspace.tensor(result) if result else returned
        answers, places = _tensors_in(answer), {each.data_ptr() for each in outputs.values()}
        # A call with `out=(a, b)` returns those, in an order of its own.
        if not answers or (
            not torch.is_tensor(answer) and any(each.data_ptr() in places for each in answers)
        ):
            return outputs
        if len(answers) != len(outputs):
            raise UsageError(
                f"the variant gives {count(len(answers), 'result')} for the outputs {', '.join(outputs)}; "
                "return a tuple in that order, or write them in place"
            )
        for (name, output), each in zip(outputs.items(), answers, strict=True):
            _check_type(each, name, output, may_differ=result is not None)
        return dict(zip(outputs, answers, strict=True))


def _tensors_in(returned: object) -> list[Any]:
    """A returned tensor, or those of a tuple. Anything else, such as a launch's handle, is no result."""
    items = returned if isinstance(returned, tuple | list) else [returned]
    return [each for each in items if isinstance(each, torch.Tensor)]


def _check_type(answer: Any, name: str, output: Any, may_differ: bool) -> None:
    if answer.numel() != output.numel():
        raise WrongResult(
            f"the result has {answer.numel()} elements, and {name} has {output.numel()}", Fault.TYPE
        )
    # A library's counts may have another width than the probe's own.
    is_float = answer.is_floating_point() or output.is_floating_point()
    if not may_differ and answer.dtype != output.dtype and is_float:
        raise WrongResult(
            f"the result is {type_name(answer.dtype)}, and {name} is {type_name(output.dtype)}", Fault.TYPE
        )
