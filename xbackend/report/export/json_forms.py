"""What `--json` prints. Scripts read these names, so they only ever grow."""

from dataclasses import replace
from typing import Any

from xbackend.model.code.difference import DiffFindings
from xbackend.model.code.kernel import Kernel
from xbackend.model.code.simulation import SimulatedLaunch
from xbackend.model.codec import to_data
from xbackend.model.runs.fusion import FusedKernel, FusionFindings
from xbackend.model.runs.results import AnalysisFindings, InspectionFindings, SimulationFindings
from xbackend.report.difference import change_in_time
from xbackend.report.export.frame import to_rows
from xbackend.report.findings import findings
from xbackend.report.fusion.portions import portions_of
from xbackend.report.runs.cases import by_probe
from xbackend.report.runs.overview import entries
from xbackend.report.runs.side_by_side import side_by_side
from xbackend.report.runs.stored import StoredRun


def result_json(found: object) -> dict[str, Any]:
    """The JSON of a result of `inspect` or `fusion`."""
    if isinstance(found, FusionFindings):
        return fusion_json(found)
    assert isinstance(found, InspectionFindings)
    kernels = list(map(kernel_json, found.kernels))
    return {
        "kernels": kernels,
        "exit_status": found.exit_status,
        "notes": list(found.notes),
        "tunings": to_data(found.tunings),
    }


def simulation_json(found: SimulationFindings) -> dict[str, Any]:
    """The totals, then the faults and the counts by line and instruction, each with its launch's index."""
    data: dict[str, Any] = _time(found) | to_data(found)
    data["findings"] = [{"kernel": own.kernel, **to_data(each)} for own, each in found.findings_by_launch]
    data["launches"] = [
        _time(launch) | own for launch, own in zip(found.launches, data["launches"], strict=True)
    ]
    lists = {
        name: [
            {"launch": index, **each, "line": _line_number(each["source"])}
            for index, launch in enumerate(data["launches"])
            for each in (launch[name] if name == "faults" else launch.pop(name))
        ]
        for name in ("faults", "by_line", "by_instruction")
    }
    return {"sampled": found.sampled, "faults": lists.pop("faults"), **data, **lists}


def _time(found: SimulationFindings | SimulatedLaunch) -> dict[str, Any]:
    names = ("time_us", "band_us", "limiter", "dram_bytes", "gpu", "calibrated", "why_no_time", "predicted")
    return {name: to_data(getattr(found, name)) for name in names}


def _line_number(source: str | None) -> int | None:
    return int(source.rpartition(":")[2]) if source else None


def analysis_json(analysis: AnalysisFindings) -> dict[str, Any]:
    return {
        "kind": analysis.kind,
        "kernels": [kernel_json(kernel) for kernel in analysis.kernels],
        "profiles": to_data(analysis.profiles),
    }


def kernel_json(kernel: Kernel, has_stages: bool = True) -> dict[str, Any]:
    """A kernel with the fields of its shape among its own."""
    data: dict[str, Any] = to_data(kernel)
    data = {"name": data.pop("kernel"), **data, **({"stages": dict(kernel.stages)} if has_stages else {})}
    data |= data.pop("shape") | {"launch_count": kernel.launch_count, "total_us": kernel.total_us}
    for loop in data["loops"]:
        prediction = loop["prediction"]
        loop["cycles"] = prediction and prediction["cycles"]
        loop["cycles_is_bound"] = prediction and bool(prediction["why_bound"])
    if isinstance(kernel, FusedKernel):
        # A shape has `operations` too: its instructions, by name.
        data |= {
            "fused_operations": to_data(kernel.operations),
            "candidates": list(map(kernel_json, kernel.candidates)),
        }
    return data


def fusion_json(fusion: FusionFindings) -> dict[str, Any]:
    data: dict[str, Any] = to_data(replace(fusion.for_json(), compiled=replace(fusion.compiled, kernels=())))
    data["compiled"]["kernels"] = list(map(kernel_json, fusion.compiled.kernels))
    if fusion.minimum:
        data["minimum"]["time_us"] = round(fusion.minimum.time_us, 3)
    return {
        "fused": fusion.fused,
        "could_be_one_kernel": fusion.could_be_one_kernel,
        "portions": to_data(portions_of(fusion.compiled)),
        **data,
    }


def diff_json(diff: DiffFindings) -> dict[str, Any]:
    comparisons = [
        {"same": each.same, "explanation": change_in_time(each.times), **to_data(each)}
        for each in diff.comparisons
    ]
    return {"same": diff.same, "regressions": len(diff.regressions), "comparisons": comparisons}


def report_json(run: StoredRun) -> dict[str, Any]:
    probes = {
        probe: {
            "summary": {
                backend: {
                    "grade": entry.grade,
                    "relative_times": entry.ratios,
                    "predicted_relative_times": entry.predicted_ratios,
                    "failed": entry.failed,
                }
                for backend, entry in entries(records).items()
            },
            "side_by_side": to_data(side_by_side(records)),
            "findings": findings(records),
        }
        for probe, records in by_probe(run.records).items()
    }
    return {
        "run": run.name,
        "skipped": run.skipped,
        "missing": list(map(str, run.missing)),
        "probes": probes,
        "cells": to_rows([(run.name, run.records)]),
    }
