"""What `--json` prints. Scripts read these names, so they only ever grow."""

from typing import Any

from xbackend.model.codec import to_data
from xbackend.model.difference import Diff
from xbackend.model.reading import Analysis, KernelReading


def analysis_json(analysis: Analysis) -> dict[str, Any]:
    return {"kind": analysis.kind, "kernels": [_kernel(kernel) for kernel in analysis.kernels]}


def _kernel(kernel: KernelReading) -> dict[str, Any]:
    data: dict[str, Any] = to_data(kernel)
    data |= data.pop("shape")
    for loop in data["loops"]:
        # Null says that nothing is predicted; stall_cycles is only a sum of stall counts.
        loop["cycles"] = None
    return data


def diff_json(diff: Diff) -> dict[str, Any]:
    comparisons = [{"same": comparison.same, **to_data(comparison)} for comparison in diff.comparisons]
    return {"same": diff.same, "regressions": len(diff.regressions), "comparisons": comparisons}
