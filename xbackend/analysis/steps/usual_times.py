"""How long torch's libraries usually take for a call's work, in the middle of a step."""

import math

from xbackend.analysis.steps.kinds import Kind
from xbackend.analysis.steps.products import Product
from xbackend.analysis.steps.roofs import peak_gflops
from xbackend.analysis.steps.tensors import bytes_of
from xbackend.analysis.steps.work import FP32, FP64, CallWork, arithmetic_on
from xbackend.model.arch import arch_number
from xbackend.model.card import Card
from xbackend.model.steps.timeline import TensorFacts

# The shares of the published peak that large calls reach: on tensor cores, and without them.
PEAK_SHARES = {Kind.PRODUCT: (0.68, 0.75), Kind.CONVOLUTION: (0.55, 0.45), Kind.ATTENTION: (0.36, 0.45)}
_TILE = 128
# Starting and ending a tile of queries costs attention on tensor cores as much as this many keys.
_ATTENTION_OVERHEAD = 600
# The shares of DRAM's pace that torch's kernels reach.
PACES = {
    Kind.REDUCTION: 0.8,
    Kind.REARRANGING: 0.35,
    Kind.LOOKUP: 0.5,
    Kind.INDEXED_WRITE: 0.7,
    Kind.SOFTMAX: 0.55,
    Kind.NORM: 0.45,
    Kind.BATCH_NORM: 0.45,
    Kind.POOLING: 0.25,
    Kind.FOREACH: 0.8,
    Kind.FUSED_OPTIMIZER: 0.7,
}
# Beyond the launch: for the first loads, for threads to combine their parts, or for a pipeline to fill.
_STREAMING_START_US = 0.7
_STARTS_US = {
    **dict.fromkeys((Kind.REDUCTION, Kind.LOOKUP, Kind.SOFTMAX, Kind.NORM, Kind.BATCH_NORM), 1.5),
    Kind.PRODUCT: 3.8,
    Kind.CONVOLUTION: 3.8,
    Kind.ATTENTION: 7.0,
}
# The elements that a multiprocessor gets through in a cycle, in a batch norm with channels last.
_CHANNELS_LAST_RATE = 1.8
_COPY_START_US, _PCIE_5_GB_S, _FIRST_WITH_PCIE_5 = 2.0, 50.0, 90
# The band's least width. Nothing is known of the kernel that the library picks.
_LEAST_ERROR = 0.5


def estimate_error(card: Card) -> float:
    """The band of a time that comes from bytes and FLOPs alone."""
    return max(_LEAST_ERROR, 1.5 * card.error)


def streaming_us(size_bytes: float, card: Card, pace: float = 1.0) -> float:
    """The time of one well-made kernel that moves these bytes."""
    values = card.values
    bytes_a_us = values.dram_gb_s * values.dram_mixed_share * pace * 1e3
    return values.launch_us + _STREAMING_START_US + size_bytes / bytes_a_us


def issuing_us(elements: int, rate: float, card: Card) -> float:
    """The time of a kernel of which each multiprocessor gets through `rate` elements in a cycle."""
    values = card.values
    return streaming_us(0, card) + elements / (rate * values.multiprocessors * values.clock_ghz * 1e3)


def channels_last_norm_us(image: TensorFacts, card: Card) -> float:
    """Either pass of torch's own batch norm: a kernel for the sums, and one for the result."""
    pass_us = issuing_us(image.elements, _CHANNELS_LAST_RATE, card)
    return 2 * max(pass_us, streaming_us(2 * bytes_of(image), card))


def usual_us(work: CallWork, card: Card, memory_factor: float = 1.0, peak_factor: float = 1.0) -> float:
    """The factors are the shares of the usual rates that a call with an awkward layout keeps."""
    memory_us = streaming_us(work.bytes, card, memory_factor * PACES.get(work.kind, 1.0))
    flops_us = 0.0
    if product := work.product:
        flops_type = arithmetic_on(card.arch, work.flops_type, product.dtype)
        share = peak_factor * PEAK_SHARES[work.kind][flops_type in (FP32, FP64)]
        if work.kind is Kind.ATTENTION and flops_type not in (FP32, FP64):
            share /= 1 + _ATTENTION_OVERHEAD / _whole_tiles(product.columns or 1)
        flops_us = _tiled_flops(product) / (share * peak_gflops(flops_type, card.values) * 1e3)
    # Loads and arithmetic overlap, but not fully.
    return _STARTS_US.get(work.kind, 0.0) + math.cbrt(flops_us**3 + memory_us**3)


def _tiled_flops(product: Product) -> float:
    """Its FLOPs in whole tiles. Under a causal mask, those on the diagonal are computed in full."""
    rows, columns = (_whole_tiles(each) for each in (product.rows, product.columns))
    share = min(1.0, product.share * (1 + _TILE / max(rows, _TILE)))
    return 2 * product.batch * rows * columns * product.depth * share


def _whole_tiles(size: int) -> int:
    tile = _TILE if size > _TILE // 2 else _TILE // 2
    return -(-size // tile) * tile


def copy_us(size_bytes: int, card: Card | None) -> float:
    """The time of a copy between the GPU and pinned memory on the host."""
    is_newer = card and arch_number(card.arch) >= _FIRST_WITH_PCIE_5
    return round(_COPY_START_US + size_bytes / (_PCIE_5_GB_S if is_newer else _PCIE_5_GB_S / 2) / 1e3, 3)
