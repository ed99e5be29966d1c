"""A user's callables, run on copies of their inputs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from xbackend.backends.inductor import private
from xbackend.backends.inductor.eager import bytes_of
from xbackend.errors import UsageError, WrongResult
from xbackend.judge.results import CHANGED_INPUT, Reference, Results, results_in
from xbackend.judge.tensors import Copy, held_by, tensors_in
from xbackend.measure.timer import Rival
from xbackend.model.record import Check, Work
from xbackend.runner.failures import blaming_user
from xbackend.runner.messages import CompareJob

_SEED = 20240

# Told whether kernels alone run next, which decides the time limit.
Announce = Callable[[bool], None]


class CallableBench:
    """With no reference, the first callable that runs becomes it."""

    def __init__(self, job: CompareJob, contents: Any, device: str = "cuda") -> None:
        self._job, self._device = job, device
        self._synchronize = torch.get_device_module(device).synchronize
        self._reference: Reference | None = None
        self.work = Work()
        with blaming_user():
            self._copy = Copy(contents, device)
            self._callables, self._inputs, reference = self._copy.value
            distinct = {id(each): each for each in tensors_in(self._inputs) if each.layout is torch.strided}
            self._tensors = list(distinct.values())
            try:
                if reference is not None:
                    self._adopt(reference, job.reference_name)
            except WrongResult as error:
                raise UsageError(f"{job.reference_name} {error}") from None

    def _adopt(self, source: Any, name: str, announce: Announce = lambda _: None) -> Reference:
        results = self._results(source, announce) if callable(source) else results_in(source, self._device)
        self._reference = Reference.of(name, results, self._tensors, self._job.atol, self._job.rtol)
        self.work = Work(self._bytes_needed(source, self._reference.results), self._job.flops)
        return self._reference

    def _results(self, function: Callable[..., Any], announce: Announce = lambda _: None) -> Results:
        """What it returned, or else the inputs that it changed. The call itself may compile."""
        torch.manual_seed(_SEED)
        returned = function(*self._inputs)
        announce(True)
        self._synchronize()
        announce(False)
        if results := results_in(returned, self._device):
            return results
        changed = self._copy.changed()
        inputs = {
            number: each
            for number, each in enumerate(self._tensors, 1)
            if private.storage_of(each) in changed
        }
        if not inputs:
            raise WrongResult(
                "returned no tensor and changed no input; return the result, or clear the output first"
            )
        return results_in({CHANGED_INPUT: inputs}, self._device)

    def _bytes_needed(self, source: Any, expected: Results) -> int:
        """Each input once, with the tensors that the reference holds, and each result once."""
        floats = [each for each in self._tensors if each.is_floating_point()]
        can_ask = callable(source) and len(self._tensors) > 1
        read = {id(each): each for each in (*self._tensors, *(held_by(source) if callable(source) else ()))}
        for tensor in floats if can_ask else ():
            if self._is_unread(tensor, source, expected):
                del read[id(tensor)]
        # The reference may answer in a wider type than the rivals.
        widest = max((each.element_size() for each in floats), default=8)
        written = (
            each.numel() * min(each.element_size(), widest) if each.is_floating_point() else bytes_of(each)
            for each in expected.values()
        )
        return sum(map(bytes_of, read.values())) + sum(written)

    def _is_unread(self, tensor: Any, source: Callable[..., Any], expected: Results) -> bool:
        """An input that only takes a result: other values in it change nothing."""
        self._copy.restore()
        try:
            tensor.detach().fill_(0.5)
            results = self._results(source)
        except Exception:
            return False
        return all(path in results and torch.equal(results[path], each) for path, each in expected.items())

    def verify(self, cell: int, announce: Announce) -> tuple[Rival, Check]:
        key, position = self._job.cells[cell]
        function = self._callables[position]
        self._copy.restore()
        # The first call may compile and autotune, and an autotuner runs an in-place kernel many times.
        sizes = [each.untyped_storage().nbytes() for each in self._results(function, announce).values()]
        changed = self._copy.changed()
        self._copy.restore(changed)
        reference = self._reference or self._adopt(function, key.variant, announce)
        self._copy.restore()
        self._poison_free_memory(sizes)
        announce(True)
        check = reference.check(self._results(function, announce))
        return Rival(partial(function, *self._inputs), partial(self._copy.restore, changed)), check

    def _poison_free_memory(self, sizes: list[int]) -> None:
        """torch.empty would otherwise hand a kernel that writes nothing some earlier, right answer."""
        blocks = [torch.full((size,), 0xFF, dtype=torch.uint8, device=self._device) for size in sizes * 3]
        blocks.clear()

    def metrics(self, cell: int, announce: Announce) -> dict[str, float]:
        return {}
