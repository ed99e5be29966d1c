"""The bytes that a user's computation must move, counted from its reference."""

from contextlib import suppress
from typing import Any

import torch

from xbackend.frontends.inductor import private
from xbackend.frontends.inductor.eager import bytes_of
from xbackend.judge.callables.inputs import Inputs
from xbackend.judge.callables.reference import Reference
from xbackend.judge.callables.results import is_changed_input, is_gradient
from xbackend.judge.tensors import tensors_in
from xbackend.judge.trial import GIVEN
from xbackend.model.runs.record import Work


def work_of(reference: Reference, flops: int) -> Work:
    """The work of reading each input and each tensor that the reference holds, and writing each result."""
    written = _result_bytes(reference)
    has_gradients = any(map(is_gradient, reference.given))
    # A backward pass reads a gradient for each result.
    incoming = sum(size for path, size in written.items() if has_gradients and not is_gradient(path))
    read = sum(map(bytes_of, _tensors_read(reference))) + incoming
    return Work(read + sum(written.values()), flops, sum(written.values()))


def certain_work_of(reference: Reference, inputs: Inputs, flops: int) -> Work:
    """A lower bound on the work: only the elements that the result depends on, and those seen to change."""
    changed = sum(each.element_size() * count for each, count in reference.changed_inputs)
    written = changed or sum(
        size for path, size in _result_bytes(reference).items() if not is_changed_input(path)
    )
    return Work(_bytes_with_a_gradient(reference, inputs) + written, flops, written)


def _tensors_read(reference: Reference) -> list[Any]:
    held = reference.subject.held if reference.subject else ()
    places = {
        (private.storage_of(each), each.storage_offset(), bytes_of(each)): each
        for each in (*reference.read_inputs, *held)
    }
    return list(places.values())


def _result_bytes(reference: Reference) -> dict[Any, int]:
    """The bytes of each result in the narrowest type allowed, since the reference may use a wider one."""
    sizes = {}
    for path, each in reference.given.items():
        narrowest = min(
            (due.to_real().itemsize for due in reference.comparison(GIVEN).due_types(path)), default=8
        )
        sizes[path] = each.tensor.numel() * min(narrowest, each.tensor.element_size())
    return sizes


def _bytes_with_a_gradient(reference: Reference, inputs: Inputs) -> int:
    """The bytes of the input elements with a nonzero gradient; 0 if autograd cannot follow the reference."""
    floats = [each for each in _tensors_read(reference) if each.is_floating_point() and each.is_leaf]
    frozen = [each for each in floats if not each.requires_grad]
    try:
        with suppress(Exception), inputs.loading({}), torch.enable_grad():
            for tensor in frozen:
                tensor.requires_grad_()
            returned = reference.subject.forward(*inputs.args) if reference.subject else ()
            roots = [each for each in tensors_in(returned) if each.requires_grad]
            gradients = torch.autograd.grad(roots, floats, [*map(torch.randn_like, roots)], allow_unused=True)
            return sum(
                min(bytes_of(tensor), tensor.element_size() * int(gradient.to_dense().count_nonzero()))
                for tensor, gradient in zip(floats, gradients, strict=True)
                if gradient is not None
            )
        return 0
    finally:
        for tensor in frozen:
            tensor.requires_grad_(False)
