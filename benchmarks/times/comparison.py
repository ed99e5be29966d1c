"""Predicts a folder's launches, and prints how far they lie from what was measured."""

import re
import statistics
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.counts.cases import Case, read_plan
from benchmarks.targets import report
from benchmarks.times.plan import Measured, Measurement, Set, read_measured, read_roles
from benchmarks.times.predictions import Prediction, prediction_of
from benchmarks.times.scores import (
    Outcome,
    PairOutcome,
    grouped,
    pair_targets,
    percent,
    regret,
    rivals,
    time_targets,
)
from xbackend.model.arch import gpu_named
from xbackend.model.card import Card
from xbackend.toolchain.cards import card_for_device, card_name, card_named, shipped_cards

_VIEWS: dict[str, Callable[[Outcome], str]] = {
    "kind": lambda each: each.role.kind,
    "limiter": lambda each: each.prediction.predicted.limiter if each.prediction.predicted else "none",
    "frontend": lambda each: each.frontend,
    "length": lambda each: f"under {10 ** len(str(int(each.time_us))):>7,} us",
}


@dataclass(frozen=True)
class Selection:
    sets: Collection[Set]
    # A pattern for a launch's title.
    only: str = ""
    # Whether to list held-out launches one by one, after which they are held out no longer.
    reveal: bool = False
    any_simulator: bool = False
    jobs: int = 1

    def lists(self, its_set: Set) -> bool:
        return self.reveal or not its_set.is_held_out


def _title(index: int, case: Case) -> str:
    sizes = (
        re.sub(r"(x1)+$", "", "x".join(map(str, each)))
        for each in (case.configuration.grid, case.configuration.block)
    )
    return f"{index} {case.frontend} {case.name} [{', '.join(sizes)}]"


def _outcomes(folder: Path, card: Card, measured: Measured | None, chosen: Selection) -> Iterator[Outcome]:
    cases, roles = read_plan(folder).cases, read_roles(folder).roles
    wanted = {}
    for index, (case, role) in enumerate(zip(cases, roles, strict=True)):
        measurement = measured.launches.get(str(index)) if measured else Measurement()
        if measurement and role.set in chosen.sets and re.search(chosen.only, title := _title(index, case)):
            if measurement.failure:
                print(f"{title} failed on the GPU: {measurement.failure}")
            else:
                wanted[index] = measurement
    is_faulty = [roles[i].set.has_pairs and (not i or roles[i - 1].group != roles[i].group) for i in wanted]
    with ProcessPoolExecutor(chosen.jobs) if chosen.jobs > 1 else nullcontext() as pool:
        predict = partial(prediction_of, folder, card, chosen.any_simulator)
        predictions: Iterator[Prediction] = (pool.map if pool else map)(predict, wanted, is_faulty)
        for (index, measurement), prediction in zip(wanted.items(), predictions, strict=True):
            yield Outcome(
                _title(index, cases[index]), cases[index].frontend, roles[index], measurement, prediction
            )


def _line(outcome: Outcome) -> str:
    predicted, measured = outcome.prediction.predicted, outcome.measured
    words = [
        f"{outcome.title:<76}",
        f"~{predicted.time_us:<10.1f}{predicted.limiter:<18}" if predicted else "",
    ]
    if measured.time_us:
        words.append(f"{measured.time_us:9.1f} us {outcome.error:+6.0%}{' ' if outcome.is_in_band else '!'}")
    if predicted and measured.dram_bytes and measured.l2_bytes:
        ratios = predicted.dram_bytes / measured.dram_bytes, predicted.l2_bytes / measured.l2_bytes
        words.append("DRAM x{:.2f} L2 x{:.2f}".format(*ratios))
    return " ".join(filter(None, [*words, measured.doubt, outcome.prediction.problem])).rstrip()


def _print_misses(outcomes: Sequence[Outcome], in_detail: bool) -> None:
    for view, key in _VIEWS.items():
        print(f"\n{view:<20}launches  mean error  median with its sign")
        for name, own in sorted(grouped(outcomes, key).items()):
            errors = [each.error for each in own]
            print(f"{name:<20}{len(own):8}{percent(errors):11.1f}%{statistics.median(errors):+22.1%}")
    print()
    for group in rivals(outcomes) if in_detail else ():
        if regret(group) > 1.1:
            print(f"the predicted best is {regret(group):.2f}x the best, in the group of {group[0].title}")


def _print_pairs(pairs: Sequence[PairOutcome]) -> None:
    for pair in pairs:
        priced = "no price" if pair.priced_us is None else f"~{pair.priced_us:.1f}"
        mark = "misleads" if pair.misleads else "" if pair.is_right else "!"
        saved = f"saves {pair.saved_us:.1f} of {pair.faulty.time_us:.1f} us"
        print(f"{pair.faulty.role.kind:<22}{pair.faulty.title:<60}{saved:<32}{priced} {mark}")


def _score(folder: Path, card: Card, measured: Measured, chosen: Selection) -> int:
    how = "calibrated" if card.calibrated else "from published figures"
    print(f"\n{measured.device.name}, measured {measured.when}, against the card {card.name} ({how})")
    outcomes, status = [], 0
    for outcome in _outcomes(folder, card, measured, chosen):
        outcomes.append(outcome)
        if chosen.lists(outcome.role.set) or outcome.prediction.problem:
            print(_line(outcome), flush=True)
    for name, own in sorted(grouped(outcomes, lambda each: each.role.set).items()):
        print(f"\nThe set {name}; {sum(bool(each.measured.doubt) for each in own)} of its times are in doubt")
        if name.has_pairs:
            pairs = [PairOutcome(*each) for each in rivals(own)]
            _print_pairs(pairs if chosen.lists(name) else [])
            targets = pair_targets(pairs)
        else:
            _print_misses(own, chosen.lists(name))
            targets = time_targets(own, card.calibrated)[not name.is_held_out :]
        # The launches that the model is mended on prove nothing.
        status |= report(targets) and name.is_held_out
    return status


def _cards_for(measured: Measured) -> list[Card]:
    """The GPU's card. If that is the user's own calibration, the shipped one is scored too."""
    if not (card := card_for_device(measured.device)):
        raise SystemExit(f"the model has no card for {measured.device.arch}")
    gpu = gpu_named(card_name(measured.device))
    shipped = shipped_cards()[gpu.name] if gpu else card
    return [card, shipped] if card != shipped else [card]


def compare(folder: Path, chosen: Selection, gpu: str | None = None) -> int:
    """With no measurement in the folder, this only checks that every launch simulates without a fault."""
    status = 0
    for measured in (files := [read_measured(path) for path in sorted(folder.glob("measured-*.json"))]):
        for card in [card_named(gpu)] if gpu else _cards_for(measured):
            status |= _score(folder, card, measured, chosen)
    if not files:
        print("Nothing is measured yet; these are the predictions alone.")
        for outcome in _outcomes(folder, card_named(gpu or read_roles(folder).arch), None, chosen):
            print(_line(outcome), flush=True)
            status |= bool(outcome.prediction.problem)
    return status
