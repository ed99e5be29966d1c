"""The cycle model against the GPU's own clock, on loops that it was not calibrated on.

Usage: python -m benchmarks.cycles [SEED]. Another seed gives other loops. It needs a calibrated GPU.
"""

import statistics
import sys

from benchmarks.loop_mixes import KINDS, WRITTEN, mixes
from benchmarks.targets import Target, report
from xbackend.analysis.code import study
from xbackend.analysis.shape import shape_of
from xbackend.measure.device import find_device
from xbackend.measure.loops import build_loops, measure_loops
from xbackend.toolchain.calibrations import calibration_for

# The model's form was worked out on the loops of seeds 1 to 3.
SEED, MIXES = 4, 140
# A measurement is a slope, and may lie a hundredth of a cycle below the truth.
_ROUNDING = 0.001


def main(seed: int) -> int:
    device = find_device()
    calibration = calibration_for(device.arch) or sys.exit("run `xbackend calibrate` first")
    built = build_loops(WRITTEN | mixes(seed, MIXES), device.arch)
    measured = measure_loops(built)
    errors: dict[str, float] = {}
    bounds: dict[str, float] = {}
    for each in built:
        # The compiler removes a loop whose body has no effect after one trip.
        for loop in shape_of(study(each.function), calibration).loops:
            assert loop.prediction is not None
            error = loop.prediction.cycles / measured[each.name] - 1
            (bounds if loop.prediction.why_bound else errors)[each.name] = error
    print(device, f"calibrated on {calibration.gpu}", sep="\n")
    for kind, names in {
        "written": WRITTEN.keys(),
        **{kind: [n for n in errors if n.startswith(kind)] for kind in KINDS},
    }.items():
        own = [abs(errors[name]) for name in names if name in errors]
        print(f"{kind:<12}{len(own):4} loops, mean error {statistics.mean(own):.2%}, worst {max(own):.1%}")
    worst = sorted(errors, key=lambda name: -abs(errors[name]))[:5]
    print("the worst:", ", ".join(f"{name} {errors[name]:+.1%}" for name in worst))
    low, high = min(bounds.values(), default=0), max(bounds.values(), default=0)
    print(f"{len(bounds)} more have only a bound, which is off by {low:+.1%} to {high:+.1%}")
    sizes = [100 * abs(error) for error in errors.values()]
    return report(
        [
            Target("loops with a prediction", len(errors), low=40),
            Target("mean error, %", statistics.mean(sizes), high=3),
            Target("worst error, %", max(sizes), high=15),
            Target(
                "bounds above their measurement", sum(error > _ROUNDING for error in bounds.values()), high=0
            ),
        ]
    )


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else SEED))
