"""Which tensors a user's Triton kernel reads and which it writes, from its IR."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
import triton

from xbackend.frontends.inductor import private
from xbackend.frontends.inductor.traffic import TouchedRegion, Traffic, regions_in

NOTE = "your own Triton kernels are taken to read or write each of their tensors once, and all of it"
_ATOMICS = ("tt.atomic_rmw", "tt.atomic_cas", "tt.descriptor_reduce")
_READS = ("tt.load", "tt.descriptor_load", "tt.descriptor_gather", *_ATOMICS)
_WRITES = ("tt.store", "tt.descriptor_store", "tt.descriptor_scatter", *_ATOMICS)
# Their first operand is the pointer, and the others are offsets and sizes.
_ADDRESSING = ("tt.addptr", "tt.advance", "tt.make_tensor_ptr", "tt.make_tensor_descriptor")
_ASSEMBLY = "tt.elementwise_inline_asm"
# For each function, the operations that give each of its values.
_Functions = Mapping[str, Mapping[Any, Sequence[Any]]]


class KernelUses:
    """Which tensors each kernel reads and writes. Cached, since following a kernel's IR is slow."""

    def __init__(self) -> None:
        self._known: dict[tuple[Any, str], list[set[str]] | None] = {}

    def traffic(self, kernel: Any, arguments: Mapping[str, Any]) -> Traffic:
        """The traffic of one launch. `arguments` are by name, with regions for tensors.

        If the IR cannot be followed, every tensor counts as read.
        """
        while not isinstance(kernel, triton.JITFunction):
            # Every candidate of an autotuner takes the same tensors.
            arguments = {**(kernel.configs[0].kwargs if hasattr(kernel, "configs") else {}), **arguments}
            kernel = kernel.fn
        regions = {name: each for name, each in arguments.items() if isinstance(each, TouchedRegion)}
        key = kernel, repr({**arguments, **{name: each.dtype for name, each in regions.items()}})
        if key not in self._known:
            self._known[key] = _read_and_written(kernel, {**arguments, **_stand_ins(regions)})
        if (sides := self._known[key]) is None:
            return Traffic.of(regions_in(list(arguments.values())), ())
        return Traffic.of(*([regions[name] for name in regions if name in side] for side in sides))


def _read_and_written(kernel: Any, arguments: Mapping[str, Any]) -> list[set[str]] | None:
    if not (found := private.triton_functions(kernel, arguments)):
        return None
    functions, parameters = found
    return [
        {parameters[index] for index in _accessed(functions, next(iter(functions)), accesses)}
        for accesses in (_READS, _WRITES)
    ]


def _stand_ins(regions: Mapping[str, TouchedRegion]) -> dict[str, Any]:
    with private.get("without_modes")():
        return {name: torch.empty(2, dtype=each.dtype, device="cpu") for name, each in regions.items()}


def _accessed(functions: _Functions, name: str, accesses: Sequence[str]) -> set[int]:
    """The indices of a function's parameters that supply the address of one of these `accesses`."""
    makers = functions[name]
    pending = [
        value for ops in makers.values() for op in ops for value in _addresses(functions, op, accesses)
    ]
    seen = set(pending)
    while pending:
        for op in makers.get(pending.pop(), ()):
            # A loaded index is no part of the tensor that it indexes.
            sources = () if op.name in _READS else op.args[:1] if op.name in _ADDRESSING else op.args
            pending += set(sources) - seen
            seen.update(sources)
    return {value.idx for value in seen if isinstance(value, private.get("TritonParameter"))}


def _addresses(functions: _Functions, op: Any, accesses: Sequence[str]) -> Iterator[Any]:
    if op.name in accesses:
        yield op.args[0]
    elif op.name == "tt.call":
        yield from (op.args[index] for index in _accessed(functions, op.fn_call_name, accesses))
    elif op.name == _ASSEMBLY and accesses is _READS:
        # Whatever it does with a pointer, the tensor counts once.
        yield from op.args
