"""The speed targets of softmax, rms_norm and cross_entropy. Each speed is a ratio within one run.

Usage: python -m benchmarks.operations FOLDER. If FOLDER holds a run, that is read. Otherwise a run is made
there, which needs a GPU of sm_90.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import xbackend
from benchmarks.targets import Target, report
from xbackend.measure.device import find_device
from xbackend.measure.driver import NoGpu
from xbackend.model.runs.ranking import fastest, ties, time_of
from xbackend.model.runs.record import Record
from xbackend.pipeline.store import holds_run
from xbackend.report.runs.cases import by_backend, grouped

PROBES = ("softmax", "rms_norm", "cross_entropy")
FRONTENDS = ("cuda", "triton", "numba")
VARIANTS = ("tuned", "cluster", "compiled", "copy")
CASES = 24
LONGEST_SHORT_ROW = 4096
SHARE_OF_COPY, LEAD_ON_LONG_ROWS = 0.95, 1.2


def speed(record: Record | None, rival: Record | None) -> float:
    """How many times as fast as the rival. It is 0 if either has no time, which meets no target."""
    return time_of(rival) / time_of(record) if record and rival and record.timing and rival.timing else 0.0


def case_targets(rivals: Sequence[Record], copy: Record | None) -> Iterator[Target]:
    key = rivals[0].key
    cells = by_backend(each for each in rivals if each.key.variant in VARIANTS)
    case = f"{key.probe} {key.parameters['dtype']} {key.parameters['columns']}"
    compiled, is_short = (
        fastest(cells.get("inductor", ())),
        int(key.parameters["columns"]) <= LONGEST_SHORT_ROW,
    )
    best = {name: fastest(cells.get(name, ())) for name in FRONTENDS}
    for name, own in best.items():
        if is_short:
            yield Target(f"{case}, {name}: speed / copy", speed(own, copy), low=SHARE_OF_COPY)
        # As in every ranking, a difference inside the noise is none.
        if own and compiled and ties(own, compiled):
            yield Target(
                f"{case}, {name}: speed / torch.compile, a tie at {speed(own, compiled):.3f}", 1, low=1
            )
        else:
            yield Target(f"{case}, {name}: speed / torch.compile", speed(own, compiled), low=1)
    if not is_short:
        lead = max(speed(each, compiled) for each in best.values())
        yield Target(f"{case}, the best: speed / torch.compile", lead, low=LEAD_ON_LONG_ROWS)


def targets(records: Sequence[Record]) -> Iterator[Target]:
    own = [each for each in records if each.key.probe in PROBES and not each.key.changed_options]
    cases = grouped(own, lambda each: each.key.rivalry).values()
    for rivals in cases:
        # The copy of cross_entropy also clears the loss, so the fastest copy of this size is the limit.
        copies = (r for r in own if r.key.variant == "copy" and r.key.parameters == rivals[0].key.parameters)
        yield from case_targets(rivals, min(copies, key=time_of, default=None))
    yield Target("cases", len(cases), low=CASES)
    yield Target("failed cells", sum(each.status.failed for each in own), high=0)


def main(folder: Path) -> int:
    if not holds_run(folder):
        try:
            find_device()
        except NoGpu as reason:
            sys.exit(f"this benchmark needs a GPU: {reason}")
        backends = (*FRONTENDS, "inductor", "library")
        xbackend.run(PROBES, backends=backends, variants=VARIANTS, predict=False, out=folder)
    records = xbackend.open_run(folder).records
    for record in records[:1]:
        print(record.device, record.versions, sep="\n")
    return report(list(targets(records)))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
