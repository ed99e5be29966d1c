"""How near a cell comes to what the machine allows."""

from dataclasses import dataclass

from xbackend.isa.instruction import Family
from xbackend.model.record import Limits, Record, Work


@dataclass(frozen=True)
class Place:
    # FLOPs for each byte, where the probe states both.
    intensity: float | None
    # The limit that its work would reach first: memory, FP32 or tensor-core.
    roof: str
    # The least time that this limit allows, over the measured time.
    share: float


def roofline(record: Record) -> Place | None:
    """Code with tensor-core instructions is held against their peak."""
    limits, work = record.limits, record.work
    if (
        limits is None
        or record.timing is None
        or not record.timing.median_us
        or not (work.bytes_moved or work.flops)
    ):
        return None
    is_tensor = any(Family.TENSOR in artifact.shape.families for artifact in record.artifacts)
    unit, peak = ("tensor-core", limits.tensor_gflops) if is_tensor else ("FP32", limits.fp32_gflops)
    nanoseconds = {"memory": work.bytes_moved / limits.copy_gb_s, unit: work.flops / peak}
    roof = max(nanoseconds, key=nanoseconds.__getitem__)
    return Place(work.intensity, roof, nanoseconds[roof] / 1e3 / record.timing.median_us)


def memory_time_us(work: Work, limits: Limits) -> float:
    return (work.bytes_moved - work.bytes_written) / limits.copy_gb_s / 1e3


def why_impossible(record: Record) -> str:
    return ""
