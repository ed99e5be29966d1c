"""Other values for a user's inputs. They stay inside whatever domain the given ones suggest."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch

# Takes an input, and gives its new values, or None to leave it alone.
Change = Callable[[Any], Any]

_SAMPLES = 1 << 12
# Fewer integers are taken for sizes or offsets, and changing those could make a kernel fault.
_FEWEST_INTEGERS = 64
_SPARSE_SHARE, _SUM_SLACK = 0.1, 0.01
# float32's exponential overflows beyond 88.
_LARGE, _LEAST_FACTOR = 256, 16


def _sample(tensor: Any) -> Any:
    """Some finite elements, in order, as float64."""
    flat = (tensor.real if tensor.is_complex() else tensor).reshape(-1)
    values = flat[:: len(flat) // _SAMPLES | 1].double().cpu()
    return values[values.isfinite()]


def _is_continuous(tensor: Any) -> bool:
    """Whether it holds fractions. Floats that are all whole numbers are masks, counts or indices."""
    return (tensor.is_floating_point() or tensor.is_complex()) and bool(_sample(tensor).frac().any())


def _is_sorted(tensor: Any) -> bool:
    steps = _sample(tensor).diff()
    return bool((steps >= 0).all() or (steps <= 0).all())


def _is_normalised(tensor: Any) -> bool:
    """Whether its first row holds probabilities, their logarithms, or a unit vector."""
    if not tensor.ndim or tensor.is_complex():
        return False
    row = tensor[(0,) * (tensor.ndim - 1)].double().cpu()
    parts = (row, row.exp(), row.square())
    return any(abs(float(each.sum()) - 1) < _SUM_SLACK and bool((each >= 0).all()) for each in parts)


def _is_structured(tensor: Any) -> bool:
    """Whether moving rows would break it: it is sorted, symmetric, or has a pattern of zeros."""
    if not tensor.ndim or _is_sorted(tensor):
        return True
    if tensor.ndim != 2:
        return False
    corner = tensor[:64, :64].cpu()
    is_symmetric = len(tensor) == tensor.shape[1] and torch.allclose(corner.abs(), corner.abs().T, 1e-3)
    return is_symmetric or float((_sample(tensor) == 0).double().mean()) > _SPARSE_SHARE


def _halved(tensor: Any) -> Any:
    """The values halved. That is exact, so it makes no new ties and keeps every order, sign and symmetry."""
    return tensor / 2 if _is_continuous(tensor) and not _is_normalised(tensor) else None


def _rotated(tensor: Any) -> Any:
    axis = next((axis for axis, size in enumerate(tensor.shape) if size > 1), 0)
    return None if _is_structured(tensor) else tensor.roll(max(1, tensor.shape[axis] // 3), axis)


def _rotated_and_halved(tensor: Any) -> Any:
    if not _is_continuous(tensor):
        return None
    halved = _halved(tensor)
    rotated = _rotated(tensor if halved is None else halved)
    return halved if rotated is None else rotated


def _whole_numbers_rotated(tensor: Any) -> Any:
    return _rotated(tensor) if tensor.numel() >= _FEWEST_INTEGERS else None


def _partly_repeated(tensor: Any) -> Any:
    """The first third copied over the last. That changes even a histogram, which ignores order."""
    if tensor.numel() < _FEWEST_INTEGERS or _is_sorted(tensor):
        return None
    flat, third = tensor.flatten().clone(), tensor.numel() // 3
    flat[-third:] = flat[:third].clone()
    return flat.view(tensor.shape)


def _floats_doubled(tensor: Any) -> Any:
    return tensor * 2 if tensor.is_floating_point() else None


OTHER_VALUES: Mapping[str, Change] = {
    "rotated and halved values": _rotated_and_halved,
    "halved values": _halved,
}
# For a reference on which those have no effect, as with integer inputs.
LAST_RESORTS: Mapping[str, Change] = {
    "rotated values": _whole_numbers_rotated,
    "partly repeated values": _partly_repeated,
    "doubled values": _floats_doubled,
}


def is_signed(tensor: Any) -> bool:
    """Whether it has values of both signs, and so holds neither probabilities nor positions."""
    values = _sample(tensor)
    return bool((values < 0).any() and (values > 0).any())


def _can_grow(tensor: Any) -> bool:
    return (
        tensor.numel() > 1
        and tensor.is_floating_point()
        and _is_continuous(tensor)
        and not _is_normalised(tensor)
    )


def _larger(tensor: Any) -> Any:
    if not _can_grow(tensor):
        return None
    factor = max(_LEAST_FACTOR, _LARGE / float(_sample(tensor).abs().max()))
    return tensor * 2.0 ** math.ceil(math.log2(factor))


def _shifted(tensor: Any) -> Any:
    """The values plus an offset so large that they keep only half of their significant bits."""
    if not _can_grow(tensor):
        return None
    return tensor + float(_sample(tensor).abs().mean()) / math.sqrt(torch.finfo(tensor.dtype).eps)


EXTREMES: Mapping[str, Change] = {"larger": _larger, "shifted": _shifted}


def nudged(tensor: Any, least_step: float = 0.0) -> Any:
    """Each value moved by one unit in its last place, or by `least_step` of itself if that is more."""
    if not (tensor.is_floating_point() and _is_continuous(tensor)):
        return None
    generator = torch.Generator(tensor.device).manual_seed(0)
    steps = torch.randint(-1, 2, tensor.shape, generator=generator, device=tensor.device, dtype=torch.int8)
    return torch.where(
        tensor.isfinite(), tensor + tensor * steps * max(least_step, torch.finfo(tensor.dtype).eps), tensor
    )
