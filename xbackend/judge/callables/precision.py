"""Which type a result must have, and how far it may lie from the reference."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from xbackend.frontends.inductor import private
from xbackend.judge.callables.dispatch import dispatch_mode
from xbackend.judge.tensors import tensors_in

# Units in the last place. Sums of thousands of terms in float32 or float64 lose more of them than
# 16-bit kernels do, which add in float32 and round once.
_ULPS = {8: 4096, 4: 256, 2: 4, 1: 1}
# Tensor cores sum the products of narrower inputs with fewer bits than float32 has.
_NARROW_SUMS = {2: 2.0**-13, 1: 2.0**-9}
_SAMPLES, _MASK_SHARE = 1 << 16, 0.1
_WIDE_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "addbmm")


def relative_tolerance(types: Iterable[Any], main_input: Any = None) -> float:
    """The rtol for a result that was rounded to these types.

    `main_input` is the largest float input's dtype.
    """
    bounds = [
        torch.finfo(each).eps * _ULPS[each.itemsize] for each in types if each and each.is_floating_point
    ]
    return float(max(*bounds, _NARROW_SUMS.get(main_input.itemsize, 0.0) if main_input else 0.0))


def typical_magnitude(values: Any) -> float:
    """The median magnitude, without zeros and without a mask's fill value, either of which may be most."""
    flat = values.reshape(-1)
    if len(flat) > _SAMPLES:
        flat = flat[torch.randint(len(flat), (_SAMPLES,), generator=torch.Generator().manual_seed(0))]
    sizes = flat.double().abs().nan_to_num(nan=0.0, posinf=0.0)
    sizes = sizes[sizes > 0]
    distinct, positions, counts = sizes.unique(return_inverse=True, return_counts=True)
    varied = sizes[counts[positions] <= max(1, _MASK_SHARE * len(sizes))]
    return float(varied.median()) if len(varied) else float(distinct[0]) if len(distinct) else 0.0


def autocast_type(device: str) -> Any:
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None


def due_types(answered: Any, main_input: Any, is_rival: bool, device: str) -> tuple[Any, ...]:
    """The types that a result may have when the reference `answered` in this one, the likeliest first.

    A reference that is wider than its inputs may be so for accuracy alone, unless it is one of the rivals.
    """
    if not answered.is_floating_point or (answered != torch.float64 and (is_rival or main_input is None)):
        return (answered,)
    if main_input is None or main_input.itemsize == 1:
        return (answered, *(each for each in _WIDE_FLOATS if each.itemsize < answered.itemsize))
    if answered.itemsize <= main_input.itemsize:
        return (answered,)
    return tuple(dict.fromkeys(filter(None, (main_input, autocast_type(device), torch.float32, answered))))


class _RoundingTracker:
    """Follows the dataflow, and knows for each storage the 16-bit types that its values went through."""

    def __init__(self) -> None:
        self.types: dict[int, frozenset[Any]] = {}

    def run(self, operator: Any, subclasses: Any, args: Any, keywords: dict[str, Any]) -> Any:
        result = operator(*args, **keywords)
        if getattr(operator, "is_view", True):
            return result
        read = self.of(tensors_in((args, keywords)))
        for tensor in (each for each in tensors_in(result) if each.layout is torch.strided):
            # TF32 has as many bits as float16.
            own = torch.float16 if _takes_tf32(operator.overloadpacket.__name__, tensor) else tensor.dtype
            is_coarse = own.is_floating_point and own.itemsize == 2
            self.types[private.storage_of(tensor)] = read | {own} if is_coarse else read
        return result

    def of(self, tensors: Iterable[Any]) -> frozenset[Any]:
        keys = (private.storage_of(each) for each in tensors if each.layout is torch.strided)
        return frozenset().union(*(self.types.get(key, ()) for key in keys))


def _takes_tf32(operation: str, result: Any) -> bool:
    if not result.is_cuda or result.dtype != torch.float32:
        return False
    if operation.startswith("convolution"):
        return bool(torch.backends.cudnn.conv.fp32_precision == "tf32")
    return operation in _PRODUCTS and torch.backends.cuda.matmul.fp32_precision == "tf32"


def types_rounded_to(compute: Callable[[], dict[Any, Any]]) -> dict[Any, frozenset[Any]]:
    """For each tensor that `compute` gives, the 16-bit types that torch rounded to on the way to it."""
    with dispatch_mode((rounding := _RoundingTracker()).run):
        results = compute()
    return {key: rounding.of([each]) for key, each in results.items()}
