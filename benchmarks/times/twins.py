"""Each pair's price against the model's own time for its fix. It tests the mends, and needs no GPU.

Usage: python -m benchmarks.times.twins DIR [--reveal], after `python -m benchmarks.times build DIR
--set pairs`. Held-out pairs are listed one by one only with --reveal, which spends them.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.counts.cases import read_plan
from benchmarks.targets import report
from benchmarks.times.plan import Measurement, read_roles
from benchmarks.times.predictions import prediction_of
from benchmarks.times.scores import Outcome, PairOutcome, pair_targets
from xbackend.toolchain.cards import card_named


def main(folder: Path, reveal: bool) -> int:
    cases, roles = read_plan(folder).cases, read_roles(folder)

    def outcome(index: int, priced: bool) -> Outcome:
        found = prediction_of(folder, card_named(roles.arch), False, index, priced)
        as_if_measured = Measurement(found.predicted.time_us if found.predicted else None)
        return Outcome(cases[index].name, cases[index].frontend, roles.roles[index], as_if_measured, found)

    pairs = []
    for index in [index for index, role in enumerate(roles.roles) if role.set.has_pairs][::2]:
        pairs.append(pair := PairOutcome(outcome(index, True), outcome(index + 1, False)))
        if pair.faulty.role.set.is_held_out and not reveal:
            continue
        faulty, price = pair.faulty, "no price" if pair.priced_us is None else f"~{pair.priced_us:.1f}"
        saved = f"its fix saves ~{pair.saved_us:.1f} of ~{faulty.time_us:.1f} us"
        mark = faulty.prediction.problem or pair.fixed.prediction.problem or ("" if pair.is_right else "!")
        print(
            f"{faulty.role.kind:<20}{faulty.frontend:<8}{faulty.title:<22}{saved:<40}{price} {mark}",
            flush=True,
        )
    status = 0
    for name in sorted({pair.faulty.role.set for pair in pairs}):
        print(f"\nThe set {name}")
        status |= report(pair_targets([pair for pair in pairs if pair.faulty.role.set is name]))
    return status


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.times.twins", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--reveal", action="store_true", help="list each held-out pair")
    sys.exit(main(**vars(parser.parse_args())))
