"""The estimates of torch's operations against the measured `library` cells of a run. It needs no GPU.

python -m benchmarks.estimates [RUN]
"""

import statistics
import sys

import torch

import xbackend
from xbackend.frontends.inductor.absent_gpu import absent_gpu
from xbackend.frontends.inductor.eager import OperationLog
from xbackend.model.code.cost import PredictedTime
from xbackend.model.frontend import LIBRARY
from xbackend.model.launch import Launch, Scalar
from xbackend.model.runs.record import Record
from xbackend.predicting.estimates import LibraryCall, with_estimates
from xbackend.suite.loader import Suite
from xbackend.toolchain.cards import card_for_device


def _calls(launch: Launch, arch: str) -> list[LibraryCall]:
    with absent_gpu(arch, note=lambda _: None):
        args = [
            each.value
            if isinstance(each, Scalar)
            else torch.empty(each.shape, dtype=getattr(torch, each.dtype), device="cuda")
            for each in launch.plain_args
        ]
        with OperationLog() as log:
            launch.kernel(*args)
    return list(log.calls)


def estimate_of(record: Record, suite: Suite) -> PredictedTime | str:
    """The cell's estimate, or why it has none."""
    try:
        launch = suite.launch(record.key)
        if isinstance(launch.kernel, str):
            return "it is C++"
        calls = _calls(launch, record.key.arch)
    except Exception as error:
        return f"{type(error).__name__}: {error}".partition("\n")[0][:80]
    if not (card := record.device and card_for_device(record.device)):
        return "its GPU has no card"
    predicted, why_not = with_estimates((), calls, card)
    return predicted or why_not


def main(folder: str = "results/reference") -> None:
    suite, errors, within_band = Suite.open(), [], 0
    for record in xbackend.open_run(folder).records:
        if record.key.backend != LIBRARY or not record.timing:
            continue
        found, measured_us = estimate_of(record, suite), record.timing.median_us
        if isinstance(found, str):
            print(f"{record.key}: no estimate: {found}")
            continue
        errors.append(abs(error := found.time_us / measured_us - 1))
        within_band += abs(measured_us / found.time_us - 1) <= found.error
        print(f"{record.key}: {found.time_us:,.1f} us for {measured_us:,.1f}, {error:+.1%}")
    print(f"{len(errors)} cells: mean error {statistics.fmean(errors):.1%}, largest {max(errors):.1%}")
    print(f"{within_band} were measured within their band")


if __name__ == "__main__":
    main(*sys.argv[1:])
