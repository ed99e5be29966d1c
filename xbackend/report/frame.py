"""Records as flat rows, for pandas and for --json."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from xbackend.model.key import digest
from xbackend.model.record import Record

if TYPE_CHECKING:
    import pandas

_MEASURES = ("time_us", "spread_us", "bandwidth_gb_s", "max_abs_error", "relative_l2_error")
_FIXED = ("probe", "backend", "variant", "arch", "status", "grade", "hazards", "time_us", "code_sha256")


def to_row(record: Record) -> dict[str, Any]:
    key, timing, check, verdict = record.key, record.timing, record.check, record.verdict
    ptx, control = next(((each.ptx_verdict, each.control) for each in record.artifacts), (None, None))
    hashes = [artifact.code_sha256 for artifact in record.artifacts]

    def largest(resource: str) -> int | None:
        values = (getattr(artifact.resources, resource) for artifact in record.artifacts)
        return max((value for value in values if value is not None), default=None)

    row: dict[str, Any] = {
        "probe": key.probe,
        "backend": key.backend,
        "variant": key.variant,
        "arch": key.arch,
        "status": record.status.value,
        "grade": verdict.grade.value if verdict else None,
        "hazards": list(dict.fromkeys(hazard.rule for hazard in record.hazards)),
        "time_us": timing.median_us if timing else None,
        "code_sha256": digest(hashes) if len(hashes) > 1 else next(iter(hashes), None),
        "spread_us": timing.spread_us if timing else None,
        "bandwidth_gb_s": record.bandwidth_gb_s,
        "max_abs_error": check.max_abs_error if check else None,
        "relative_l2_error": check.relative_l2_error if check else None,
        "reason": verdict.reason if verdict else None,
        "stage": verdict.stage if verdict else None,
        "instructions": sum(artifact.shape.instructions for artifact in record.artifacts) or None,
        "registers": largest("registers"),
        "shared_bytes": largest("shared_bytes"),
        "spill_bytes": largest("spill_store_bytes"),
        "launches": len(record.launches) or None,
        "ptx_grade": ptx.grade.value if ptx else None,
        "control_grade": control.verdict.grade.value if control and control.verdict else None,
        "control_error": (control.error or None) if control else None,
        "cause": record.cause or None,
        "cached": record.cached,
        "gpu": record.device.name if record.device else None,
        "environment": key.environment,
        "cell": str(key),
    }
    for prefix, values in (
        ("parameter", key.parameters),
        ("option", key.options),
        ("metric", record.metrics),
    ):
        # A probe may call its parameter `stage`, say.
        row |= {f"{prefix}_{name}" if name in row else name: value for name, value in values.items()}
    return row


def to_frame(records: Sequence[Record]) -> "pandas.DataFrame":
    import pandas

    if not records:
        return pandas.DataFrame(columns=list(_FIXED))
    return pandas.DataFrame(map(to_row, records)).astype(dict.fromkeys(_MEASURES, float))
