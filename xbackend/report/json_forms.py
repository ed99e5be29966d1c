"""What `--json` prints. Scripts read these names, so they only ever grow."""

from typing import Any

from xbackend.model.codec import to_data
from xbackend.model.reading import Analysis


def analysis_json(analysis: Analysis) -> dict[str, Any]:
    kernels = [
        {
            "name": kernel.name,
            "arch": kernel.arch,
            **to_data(kernel.shape),
            "verdict": to_data(kernel.verdict),
        }
        for kernel in analysis.kernels
    ]
    return {"kind": analysis.kind, "kernels": kernels}
