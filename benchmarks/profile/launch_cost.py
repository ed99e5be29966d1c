"""What the tracer adds to each launch of a timed step: `python -m benchmarks.profile.launch_cost`.

A host's pace varies, so rounds with and without it alternate, and the fastest batch of each round counts.
"""

import os
import time

import torch

from xbackend.profiling.tracer import StepControls, tracer_library, tracing

_ROUNDS, _BATCHES, _LAUNCHES = 5, 25, 500


def launch_us(tensor: torch.Tensor) -> float:
    times_us = []
    for _ in range(_BATCHES):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(_LAUNCHES):
            tensor.add_(1)
        times_us.append(1e6 * (time.perf_counter() - start) / _LAUNCHES)
    return min(times_us)


def main() -> None:
    tensor, library = torch.zeros(32, device="cuda"), tracer_library()
    print(f"{torch.cuda.get_device_name()}: the host's us for a launch, plain and traced")
    for _ in range(_ROUNDS):
        plain_us = launch_us(tensor)
        with tracing() as tracer, (controls := StepControls(os.fspath(library))).following():
            if isinstance(tracer, str):
                raise SystemExit(tracer)
            controls.lighten(True)
            traced_us = launch_us(tensor)
        print(f"{plain_us:6.2f} {traced_us:6.2f} {traced_us - plain_us:+6.2f}", flush=True)


if __name__ == "__main__":
    main()
