"""The inputs that rivals share, and each rival bound to them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from xbackend.backends import load_backend
from xbackend.backends.base import Request
from xbackend.errors import UsageError, WrongResult
from xbackend.isa.cubin import code_sections, code_sha256
from xbackend.judge.verify import verify
from xbackend.judge.workspace import Workspace
from xbackend.measure.timer import Rival
from xbackend.model.key import FRONTENDS, LIBRARY, Value
from xbackend.model.launch import Launch, Scalar
from xbackend.model.record import Check
from xbackend.runner.messages import MeasureJob
from xbackend.suite.loader import Suite
from xbackend.suite.probe import Named

_SEED = 20240

# Told whether kernels alone run next, which decides the time limit.
Announce = Callable[[bool], None]


class Bench:
    # The probe states it.
    work = None

    def __init__(self, job: MeasureJob, device: str = "cuda") -> None:
        self._job, self._suite = job, Suite(job.suite)
        self._synchronize = torch.get_device_module(device).synchronize
        first = job.cells[0][0]
        self._probe = probe = self._suite.probe(first.probe)
        self._p = p = Named(first.parameters)
        self._workspace = Workspace(probe.inputs(p), (*probe.outputs(p), *probe.readings(p)), device)
        tensors = {spec.name: self._workspace.tensor(spec) for spec in probe.tensors(p)}
        self._tensors = Named(tensors)
        self._outputs = {spec.name: tensors[spec.name] for spec in probe.outputs(p)}
        self._fill()
        self._checksums = self._workspace.input_checksums()

    def _fill(self) -> None:
        torch.manual_seed(_SEED)
        self._probe.fill(self._p, self._tensors)

    def verify(self, cell: int, announce: Announce) -> tuple[Rival, Check]:
        """The call to time, once its result has passed."""
        key = self._job.cells[cell][0]
        launch, call = self.bind(cell, {})
        self._workspace.poison()
        # The first call of any other may compile.
        announce(key.backend in FRONTENDS)
        returned = call()
        announce(True)
        self._synchronize()
        announce(False)
        if changed := [k for k, v in self._workspace.input_checksums().items() if v != self._checksums[k]]:
            self._fill()
            self._checksums = self._workspace.input_checksums()
            raise WrongResult(f"the kernel changed its input {changed[0]}")
        if overrun := self._workspace.overrun():
            raise WrongResult(f"the kernel wrote outside {overrun}")
        answer = self._workspace.tensor(launch.result) if launch.result else returned
        outputs = self._outputs
        if isinstance(answer, torch.Tensor):
            outputs = self._as_the_output(answer)
        reference = self._probe.variant_of(key).reference or self._probe.reference
        return Rival(call), verify(outputs, reference(self._p, self._tensors), self._probe.tolerance(self._p))

    def _as_the_output(self, answer: Any) -> dict[str, Any]:
        if len(self._outputs) != 1:
            raise UsageError(
                "only a probe with one output can take a returned result; write the outputs in place"
            )
        ((name, output),) = self._outputs.items()
        if answer.numel() != output.numel():
            raise WrongResult(f"the result has {answer.numel()} elements, and {name} has {output.numel()}")
        return {name: answer}

    def metrics(self, cell: int, announce: Announce) -> dict[str, float]:
        if self._probe.metrics is None or self._job.cells[cell][0].backend == LIBRARY:
            return {}
        calls: dict[str, Callable[[], object]] = {}

        def execute(**changes: Value) -> Named:
            if repr(changes) not in calls:
                calls[repr(changes)] = self.bind(cell, changes)[1]
            announce(True)
            calls[repr(changes)]()
            self._synchronize()
            announce(False)
            return self._tensors

        return {name: float(value) for name, value in self._probe.metrics(self._p, execute).items()}

    def bind(self, cell: int, changes: dict[str, Value]) -> tuple[Launch, Callable[[], object]]:
        key, entry = self._job.cells[cell]
        backend = load_backend(key.backend)
        launch = self._suite.launch(replace(key, parameters={**key.parameters, **changes}))
        source, folder = self._suite.cuda_source(key.backend, key.probe), self._job.cache.root / entry.folder
        arguments = [
            each.value if isinstance(each, Scalar) else self._workspace.tensor(each) for each in launch.args
        ]
        bound = backend.bind(
            Request(launch, key.arch, source, folder, key.options),
            arguments,
            self._job.device.multiprocessors,
        )
        for artifact in entry.artifacts if bound.cubin else ():
            cubin, kernel = bound.cubin or b"", artifact.kernel
            if kernel not in code_sections(cubin) or code_sha256(cubin, kernel) != artifact.code_sha256:
                raise UsageError(
                    f"{key.backend} picked other code for this launch than was analysed; "
                    "keep it from specialising on the arguments that vary"
                )
        zeroed = [self._workspace.tensor(spec) for spec in launch.zeroed]

        def call() -> object:
            for tensor in zeroed:
                tensor.zero_()
            return bound.call()

        return launch, call
