"""What an ATen operation asks of a GPU, as far as its name and its tensors tell."""

import math
from collections.abc import Mapping
from typing import Any

import torch

from xbackend.analysis.steps.kinds import Kind, kind_of
from xbackend.analysis.steps.tensors import tensors_in
from xbackend.analysis.steps.usual_times import PACES, PEAK_SHARES
from xbackend.analysis.steps.work import FP32, FP64, work_of
from xbackend.frontends.inductor.private_recording import NAMES, schema_of
from xbackend.frontends.inductor.traffic import Traffic, is_indexed
from xbackend.model.steps.timeline import Call, TensorFacts, Value
from xbackend.predicting.estimates import LibraryCall

# The share of the peak that a large product reaches in cuBLAS, when it has the GPU to itself.
_PRODUCT_SHARE = 0.75
# These give a row to one block, so a few long rows leave most of the GPU idle.
_BY_ROWS = ("softmax", "layer_norm", "rms_norm")
_FEW_ROWS, _LONG_ROW = 64, 1 << 15


def library_call(operator: Any, given: Mapping[str, Any], result: Any, traffic: Traffic) -> LibraryCall:
    """`given` are the operator's arguments by name."""
    name = operator.overloadpacket.__name__
    if operator.namespace != "aten":
        return LibraryCall(name, is_estimable=False)
    if any(each in name for each in _BY_ROWS) and _has_few_long_rows(given):
        return LibraryCall(f"{name} on a few long rows", is_estimable=False)
    read, written = (sum(each.bytes for each in side) for side in (traffic.reads, traffic.writes))
    inputs = tuple(_plain(given.get(key, default)) for key, default in schema_of(operator))
    outputs = tuple(tensors_in([_plain(result)]))
    call = Call(f"aten::{name}", inputs, outputs, traffic=(read, written), allows_tf32=allows_tf32(name))
    kind, work = kind_of(call.name), work_of(call)
    if work and work.product:
        share = _PRODUCT_SHARE if kind is Kind.PRODUCT else PEAK_SHARES[kind][work.flops_type in (FP32, FP64)]
        return LibraryCall(name, read, written, work.flops, work.flops_type, share, dtype=work.product.dtype)
    is_estimable = kind is not Kind.OTHER or torch.Tag.pointwise in operator.tags or is_indexed(name)
    read = work.read_bytes if work else read
    return LibraryCall(name, read, written, is_estimable=is_estimable, pace=PACES.get(kind, 1.0))


def allows_tf32(operation: str) -> bool:
    """Whether torch's switches let the library behind this operation use TF32."""
    library = "conv" if "conv" in operation else "rnn" if "rnn" in operation else "matmul"
    return bool(NAMES.get("fp32_precision")("cuda", library) == "tf32")


def _plain(value: Any) -> Value:
    if isinstance(value, torch.Tensor):
        return TensorFacts(str(value.dtype).removeprefix("torch."), tuple(value.shape))
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    return value if isinstance(value, int | float) else None


def _has_few_long_rows(given: Mapping[str, Any]) -> bool:
    first = next(iter(given.values()))
    if not first.dim():
        return False
    length = first.shape[given["dim"]] if "dim" in given else math.prod(given.get("normalized_shape", ()))
    return bool(length >= _LONG_ROW and first.numel() < _FEW_ROWS * length)
