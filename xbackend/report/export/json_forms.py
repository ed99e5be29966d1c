"""What `--json` prints. Scripts read these names, so they only ever grow."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xbackend.model.code.difference import Diff
from xbackend.model.code.kernel import Analysis, KernelReading
from xbackend.model.codec import to_data
from xbackend.model.inspection import InspectedKernel
from xbackend.model.runs.fusion import FusedKernel, FusionFindings


def analysis_json(analysis: Analysis) -> dict[str, Any]:
    return {
        "kind": analysis.kind,
        "kernels": [_kernel(kernel) for kernel in analysis.kernels],
        "profiles": to_data(analysis.profiles),
    }


def _kernel(kernel: KernelReading) -> dict[str, Any]:
    data: dict[str, Any] = to_data(kernel)
    data |= data.pop("shape")
    for loop in data["loops"]:
        prediction = loop["prediction"]
        loop["cycles"] = prediction and prediction["cycles"]
        loop["cycles_is_bound"] = prediction and bool(prediction["why_bound"])
    return data


def inspection_json(
    kernels: Sequence[InspectedKernel], exit_status: int | None, notes: Sequence[str]
) -> dict[str, Any]:
    return {"kernels": list(map(_inspected, kernels)), "exit_status": exit_status, "notes": list(notes)}


def _inspected(kernel: InspectedKernel) -> dict[str, Any]:
    data = _kernel(kernel) | {"launch_count": kernel.launch_count, "total_us": kernel.total_us}
    if isinstance(kernel, FusedKernel):
        # A shape has `operations` too: its instructions, by name.
        data |= {
            "fused_operations": to_data(kernel.operations),
            "candidates": list(map(_inspected, kernel.candidates)),
        }
    return data


def fusion_json(fusion: FusionFindings) -> dict[str, Any]:
    data: dict[str, Any] = to_data(replace(fusion, compiled=replace(fusion.compiled, kernels=())))
    data["compiled"]["kernels"] = list(map(_inspected, fusion.compiled.kernels))
    if difference := data["difference"]:
        # JSON has no infinity.
        data["difference"] = {name: min(value, sys.float_info.max) for name, value in difference.items()}
    return {"fused": fusion.fused, **data}


def diff_json(diff: Diff) -> dict[str, Any]:
    comparisons = [{"same": comparison.same, **to_data(comparison)} for comparison in diff.comparisons]
    return {"same": diff.same, "regressions": len(diff.regressions), "comparisons": comparisons}
