"""Run a graph's generated Python on CPU tensors, with its Triton kernels in the simulator."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

from xbackend.errors import Unsupported
from xbackend.frontends.base import Simulate
from xbackend.frontends.host_memory import untouched_bytes
from xbackend.frontends.inductor import private
from xbackend.frontends.inductor.absent_driver import absent_driver
from xbackend.frontends.inductor.watch import CompiledGraph, GraphRun, Watch


class Replay:
    """The one graph that ran on fake tensors, ready to run again on real ones."""

    def __init__(
        self, watch: Watch, fakes: Sequence[Any], arguments: Sequence[Any], arch: str, is_sampled: bool
    ) -> None:
        if len(watch.runs) != 1:
            raise Unsupported(f"torch.compile made {len(watch.runs)} graphs of it, and only one is simulated")
        self._watch, self._arch = watch, arch
        self._run: GraphRun = watch.runs[0]
        self._given = list(zip(fakes, arguments, strict=True))
        self._empty = _untouched if is_sampled else _poisoned
        if is_sampled and (called := _library_calls(self._run.graph)):
            raise Unsupported(f"its graph calls {called[0]}, whose kernels only a GPU shows")

    @property
    def most_candidates(self) -> int:
        return max(
            (len(self._watch.candidates(each)) for each in self._run.graph.autotuners.values()), default=1
        )

    def result(self, returned: Any, candidate: int, simulate: Simulate) -> Any:
        """The real value of the fake result, with this candidate of each kernel, or else its last."""
        kernels = {
            name: SimpleNamespace(run=self._launcher(each, candidate, simulate))
            for name, each in self._run.graph.autotuners.items()
        }
        on_the_host = {"empty_strided_cuda": self._empty, "get_raw_stream": lambda device: 0}
        inputs = [_counterpart(each, self._given) for each in self._run.inputs]
        with absent_driver(self._arch), mock.patch.dict(self._run.graph.names, kernels | on_the_host):
            outputs = self._run.graph.call(inputs)
        pairs = [*self._given, *zip(self._run.outputs, outputs, strict=True)]
        if isinstance(returned, tuple | list):
            return tuple(_counterpart(each, pairs) for each in returned)
        return _counterpart(returned, pairs)

    def _launcher(self, autotuner: Any, candidate: int, simulate: Simulate) -> Callable[..., None]:
        config, build = self._watch.configured(autotuner)[: candidate + 1][-1]

        def run(*args: Any, stream: object) -> None:
            with private.reading_internals():
                values, grid = private.launch_of(autotuner, config, args)
            # Triton adds two scratch pointers.
            simulate(build, grid, [*values, 0, 0])

        return run


def _library_calls(graph: CompiledGraph) -> list[str]:
    return [
        node.extern or "aten.sum"
        for node in graph.schedule
        if node.finishing_sums or (node.extern and node.name not in graph.calls)
    ]


def _untouched(shape: Sequence[int], strides: Sequence[int], dtype: Any) -> Any:
    size = torch.empty_strided(shape, strides, dtype=dtype, device="meta").untyped_storage().nbytes()
    return untouched_bytes(size).view(dtype).as_strided(shape, strides)


def _poisoned(shape: Sequence[int], strides: Sequence[int], dtype: Any) -> Any:
    """A tensor of NaNs, or of -1, so that an element which is never written shows."""
    tensor = torch.empty_strided(shape, strides, dtype=dtype)
    tensor.untyped_storage().fill_(0xFF)
    return tensor


def _counterpart(fake: Any, pairs: Sequence[tuple[Any, Any]]) -> Any:
    """The view of a real tensor that matches this view of its fake twin. Anything else stays as it is."""
    if not torch.is_tensor(fake):
        return fake
    for twin, real in pairs:
        if (
            torch.is_tensor(twin)
            and private.storage_of(twin) == private.storage_of(fake)
            and twin.dtype == fake.dtype
        ):
            offset = real.storage_offset() + fake.storage_offset() - twin.storage_offset()
            return real.as_strided(fake.shape, fake.stride(), offset)
    raise Unsupported("its graph uses a tensor that is neither an argument nor a result")
