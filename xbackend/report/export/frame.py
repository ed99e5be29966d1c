"""Records and kernels as flat rows, for pandas, CSV and --json."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from xbackend.model.code.difference import DiffFindings
from xbackend.model.code.kernel import Kernel
from xbackend.model.code.simulation import summed
from xbackend.model.options import default_options
from xbackend.model.runs.key import digest, format_settings
from xbackend.model.runs.ranking import fastest, median_interval, predicted_fastest, predicted_ratio, time_of
from xbackend.model.runs.record import Effort, Outcome, Record, Verification
from xbackend.model.runs.results import SimulationFindings
from xbackend.model.runs.roofline import roofline
from xbackend.report.runs.cases import gathered
from xbackend.report.runs.conditions import remarks
from xbackend.report.runs.stored import StoredRun
from xbackend.report.text import printable

if TYPE_CHECKING:
    import pandas

# Each run's name and records.
Runs = Sequence[tuple[str, Sequence[Record]]]
_MEASURES = (
    "time_us",
    "spread_us",
    "bandwidth_gb_s",
    "max_abs_error",
    "relative_l2_error",
    "predicted_us",
    "predicted_low_us",
    "predicted_high_us",
)
_OF_THE_RUN = ("run", "relative_time", "predicted_relative_time")
_FORMULA_STARTS = ("=", "+", "-", "@")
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
        "simulated": record.simulated.outcome.value if record.simulated else None,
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
    explanations = (
        _explanations(record) | _simulation(record.simulated) | _prediction(record) | _effort(record.effort)
    )
    taken = {*explanations, *_OF_THE_RUN}
    for prefix, values in (
        ("parameter", key.parameters),
        ("option", key.options),
        ("metric", record.metrics),
    ):
        # A probe may call its parameter `stage`, say.
        row |= {
            f"{prefix}_{name}" if name in row or name in taken else name: value
            for name, value in values.items()
        }
    return row | explanations


def _explanations(record: Record) -> dict[str, Any]:
    timing, place = record.timing, roofline(record)
    held, predicted = record.occupancy, record.predicted_cycles
    low, high = median_interval(timing.samples_us) if timing and timing.samples_us else (None, None)
    return {
        "time_low_us": low,
        "time_high_us": high,
        "warm_us": record.warm_timing.median_us if record.warm_timing else None,
        "host_us": record.host_us,
        "throttled_samples": timing.throttled if timing else None,
        "other_processes": timing.other_processes if timing else None,
        "predicted_cycles": predicted[0] if predicted else None,
        "predicted_is_bound": predicted[1] if predicted else None,
        "flops_per_byte": record.work.intensity,
        "roofline_share": place.share if place else None,
        "roof": place.roof if place else None,
        "failed_check": record.failed_check or None,
        "remarks": list(remarks(record)),
        "right_on_larger": record.check.extremes.get("larger") if record.check else None,
        "right_on_shifted": record.check.extremes.get("shifted") if record.check else None,
        "occupancy": held.share if held else None,
        "occupancy_limiters": list(held.limiters) if held else [],
        "symptoms": list(
            dict.fromkeys(each.name for profile in record.profiles for each in profile.symptoms)
        ),
    }


def _simulation(found: Verification | None) -> dict[str, Any]:
    was_run = found is not None and found.outcome not in (Outcome.NOT_SIMULATED, Outcome.PENDING)
    return {
        "simulated_at": format_settings(found.lowered) if found and was_run else None,
        "simulated_analysed_code": found.is_analysed_code if found and was_run else None,
        "simulated_error": found.check.max_abs_error if found and found.check else None,
        "simulated_cause": (found.cause or None) if found else None,
    }


def _prediction(record: Record) -> dict[str, Any]:
    found = record.predicted
    low, high = (round(each, 3) for each in found.band_us) if found else (None, None)
    return {
        "predicted_us": found.time_us if found else None,
        "predicted_low_us": low,
        "predicted_high_us": high,
        "limiter": found.limiter.value if found else None,
        "dram_bytes": found.dram_bytes if found else None,
        "predicted_gpu": found.gpu if found else None,
        "predicted_calibrated": found.calibrated if found else None,
        "predicted_is_estimate": found.estimated if found else None,
        "why_no_prediction": record.why_no_prediction or None,
    }


def _effort(found: Effort | None) -> dict[str, Any]:
    return {
        "source_lines": found and found.source_lines,
        "inline_ptx": None if found is None or found.inline_ptx is None else list(found.inline_ptx),
        "compile_s": found and found.compile_s,
        "is_first_compile": found and found.is_first_compile,
    }


def to_rows(runs: Runs, across_gpus: bool = False) -> list[dict[str, Any]]:
    """A row for each cell, with the columns that depend on its rivals."""
    cells = [(name, record) for name, records in runs for record in records]

    def contest(name: str, record: Record) -> str:
        key = record.key
        return digest(key.probe, key.parameters) if across_gpus else digest(name, key.rivalry)

    contests = gathered((contest(name, record), record) for name, record in cells)
    best = {name: fastest(rivals) for name, rivals in contests.items()}
    predicted_best = {name: predicted_fastest(rivals) for name, rivals in contests.items()}
    swept = {name: default_options().get(name) for _, record in cells for name in record.key.changed_options}
    rows = [to_row(record) for _, record in cells]
    for (name, record), row in zip(cells, rows, strict=True):
        winner = best[contest(name, record)]
        is_ranked = record.ranked and record.timing
        row["run"] = name
        row["relative_time"] = time_of(record) / time_of(winner) if is_ranked and winner else None
        row["predicted_relative_time"] = predicted_ratio(record, predicted_best[contest(name, record)])
        row |= {k: v for k, v in swept.items() if record.key.options and k not in row}
    return rows


def kernel_rows(result: str, kernels: Sequence[Kernel]) -> list[dict[str, Any]]:
    """A row for each kernel of a result of `analyze`, `inspect` or `fusion`."""
    return [
        {
            "result": result,
            "kernel": each.label,
            "origin": each.origin,
            "arch": each.arch,
            "grade": each.verdict.grade.value if each.verdict else None,
            "hazards": [hazard.rule for hazard in each.hazards],
            "instructions": each.shape.instructions,
            "registers": each.resources.registers,
            "shared_bytes": each.resources.shared_bytes,
            "spill_bytes": each.resources.spill_store_bytes,
            "occupancy": each.occupancy.share if each.occupancy else None,
            "launches": each.launch_count or None,
            "total_us": each.total_us,
            "code_sha256": each.code_sha256,
        }
        for each in kernels
    ]


def to_frame(runs: Runs, across_gpus: bool = False) -> "pandas.DataFrame":
    import pandas

    if not (rows := to_rows(runs, across_gpus)):
        return pandas.DataFrame(columns=list(_FIXED))
    return pandas.DataFrame(rows).astype(
        dict.fromkeys((*_MEASURES, "relative_time", "predicted_relative_time"), float)
    )


def render_csv(runs: Sequence[StoredRun]) -> str:
    return csv_text(to_rows([(run.name, run.records) for run in runs]), ["run"])


def diff_csv(diff: DiffFindings) -> str:
    columns = ("result", "before", "after", "topic", "from", "to", "regression")
    rows = (
        (diff.title, pair.before, pair.after, each.topic, each.before, each.after, each.regression)
        for pair in diff.comparisons
        for each in pair.changes
    )
    return csv_text([dict(zip(columns, row, strict=True)) for row in rows], columns)


def simulation_csv(found: SimulationFindings) -> str:
    """A row for each source line of each launch."""
    rows = [
        {"result": found.title, "kernel": launch.demangled, "source": line.source, "arch": launch.arch}
        | {"launch": index, **summed([line]), "flops": sum(line.flops.values())}
        for index, launch in enumerate(found.launches)
        for line in launch.by_line
    ]
    return csv_text(rows, ("result", "launch", "kernel", "arch", "source"))


def csv_text(rows: Sequence[Mapping[str, object]], first: Sequence[str]) -> str:
    """The rows, under a header that starts with the `first` columns."""
    columns = list(dict.fromkeys([*first, *(name for row in rows for name in row)]))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_field, columns))
    writer.writerows(map(_field, map(row.get, columns)) for row in rows)
    return text.getvalue()


def _field(value: object) -> object:
    """A value as a CSV field. An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.startswith("\t") or text.lstrip().startswith(_FORMULA_STARTS) else text
