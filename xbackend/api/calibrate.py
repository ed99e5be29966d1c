"""Measure this machine: its limits, and what its instructions cost."""

import os
from pathlib import Path

from xbackend.api.machine import required_gpu
from xbackend.errors import ToolError
from xbackend.model.code.calibration import Calibration
from xbackend.model.runs.record import Limits
from xbackend.pipeline.store import now
from xbackend.toolchain.calibrations import check_calibration_target, save_calibration
from xbackend.toolchain.versions import versions
from xbackend.workers.isolation import ask_once
from xbackend.workers.messages import LimitsJob

# Beyond this mean error on its own probes, the model does not describe the GPU.
_LARGEST_MEAN_ERROR = 0.05


def limits() -> Limits:
    """The GPU's copy bandwidth, FP32 peak and tensor-core peak, as measured now."""
    job = LimitsJob(required_gpu("limits"))
    found: Limits | None = ask_once(job, None, launching=True, isolate=True, activity="the measurement")
    if found is None:
        raise ToolError("the GPU has too little free memory; measuring its limits takes about 1 GB")
    return found


def calibrate(out: str | os.PathLike[str] | None = None) -> tuple[Calibration, Path]:
    """Time the calibration probes on this GPU, fit the cycle model to them, and store the result.

    By default it goes where every later analysis of this architecture finds it.
    """
    device, folder = required_gpu("calibrate"), None if out is None else Path(out)
    check_calibration_target(device.arch, folder)
    from xbackend.analysis.code import study
    from xbackend.analysis.timing.fit import fit
    from xbackend.measure.calibration_loops import calibration_bodies
    from xbackend.measure.loops import build_loops, measure_loops

    loops = build_loops(calibration_bodies(), device.arch)
    tools = {name: version for name, version in versions().items() if name in ("xbackend", "nvcc")}
    origin = Calibration(device.arch, device.name, now(), {**tools, "driver": device.driver})
    calibration = fit({loop.name: study(loop.function) for loop in loops}, measure_loops(loops), origin)
    if calibration.mean_error > _LARGEST_MEAN_ERROR:
        raise ToolError(
            f"the model misses this GPU's probes by {calibration.mean_error:.0%} on average, so nothing was "
            "stored; if another process uses the GPU, try again when it is idle"
        )
    return calibration, save_calibration(calibration, folder)
