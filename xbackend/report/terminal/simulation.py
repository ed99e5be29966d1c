"""The output of `simulate`: the faults, the time, what to change, the costliest lines, and the counts."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from xbackend.model.code.simulation import Counts, SimulatedLaunch, summed
from xbackend.model.code.verdict import MINOR_SHARE
from xbackend.model.runs.results import SimulationFindings
from xbackend.model.words import count
from xbackend.report.kernel import launch_time, simulated
from xbackend.report.kernel.prices import minor_text
from xbackend.report.predicted import LIMITERS, roughly
from xbackend.report.runs.cases import gathered
from xbackend.report.terminal.kernel import MOST_ADVICE, render_advice, render_minor
from xbackend.report.terminal.sheet import Sheet
from xbackend.report.terminal.tuning import render_tunings
from xbackend.report.text import dimensions, grid, hanging, one_row, percent, plain, title_line

_MOST_FAULTS, _MOST_WASTES, _MOST_COSTS = 10, 6, 6
Launches = Sequence[SimulatedLaunch]


def render_simulation(found: SimulationFindings) -> Iterator[RenderableType]:
    yield plain(simulated.verdict_text(found.launches), "bold red" if found.faults else "bold green")
    yield from _faults(found.launches)
    if found.predicted:
        yield plain(launch_time.time_text(found), "bold")
        yield from _advice(found)
    elif found.faults:
        yield plain("No predicted time until the faults are mended.", "yellow")
    elif found.why_no_time:
        yield plain(launch_time.time_text(found), "yellow")
    if (sheet := line_sheet(found.launches)).rows:
        yield from (Text(), sheet)
    if len(found.launches) == 1:
        (launch,) = found.launches
        about = f"{simulated.configuration_text(launch)}; {simulated.coverage_text(launch)}"
        yield from (Text(), title_line(simulated.kernel_label(launch), about))
    elif found.launches:
        yield from (Text(), _launch_sheet(found.launches), Text())
        yield plain(f"All {count(len(found.launches), 'launch', 'launches')}", "bold")
    if found.launches:
        yield grid(
            [
                *((name, plain(text)) for name, text in launch_time.time_rows(found)),
                *simulated.total_rows(found),
            ]
        )
    yield from render_tunings(found.tunings)
    if output := "".join(launch.output for launch in found.launches).rstrip():
        yield from (Text(), plain("Printed", "bold"), plain(output))
    yield from (plain(f"Note: {note}.", "yellow") for note in found.notes)


def _advice(found: SimulationFindings) -> Iterator[RenderableType]:
    advice = launch_time.advice(found)
    yield from (
        render_advice(advice[:MOST_ADVICE]) if advice else [plain(launch_time.NOTHING_TO_CHANGE, "bold")]
    )
    if (left := len(advice) - MOST_ADVICE) > 0:
        yield plain(f"--json and --html have {count(left, 'lesser finding')}.", "dim")
    yield from render_minor(minor_text(found.findings))


def line_sheet(launches: Launches) -> Sheet:
    """The lines that cost most and those that waste most, each once."""
    costs = launch_time.costs(launches) if all(each.predicted for each in launches) else []
    wastes = gathered(((each.place, each.kernel), each) for each in _worst_wastes(launches))
    lines: dict[tuple[str, str], tuple[str, str, str]] = {
        (each.place, each.kernel): (roughly(each.time_us), percent(each.share), each.code)
        for rank, each in enumerate(costs)
        if (rank < _MOST_COSTS and each.share >= MINOR_SHARE) or (each.place, each.kernel) in wastes
    }
    lines |= {key: ("", "", own[0].code) for key, own in wastes.items() if key not in lines}
    several, places = len({each.kernel for each in launches}) > 1, Counter(place for place, _ in lines)
    rows = []
    for (place, kernel), (time, share, code) in lines.items():
        notes = [plain(each.how, "yellow") for each in wastes.get((place, kernel), ())]
        about = one_row(Text("\n").join([plain(code), *notes] if code else notes))
        is_ambiguous = several and (places[place] > 1 or place.startswith("0x"))
        rows.append((f"{place}\n  {kernel}" if is_ambiguous else place, time, share, about))
    numbers = ("predicted us", "of the time")
    return Sheet(("costs most" if costs else "wastes most", *numbers, "code"), rows, numbers)


def _faults(launches: Launches) -> Iterator[RenderableType]:
    faults = simulated.distinct_faults(launches)
    for launch, fault in faults[:_MOST_FAULTS]:
        message, *details = simulated.fault_lines(launch, fault)
        yield Text.assemble(plain(simulated.fault_title(fault), "red"), plain(f": {message}"))
        yield hanging(Text(" "), one_row(plain("\n".join(details), "dim")))
    if len(faults) > _MOST_FAULTS:
        yield plain(f"and {len(faults) - _MOST_FAULTS:,} more; the JSON and the page list all", "dim")


def _launch_sheet(launches: Launches) -> Sheet:
    alike: dict[tuple[str, str, str], list[SimulatedLaunch]] = {}
    for each in launches:
        key = each.kernel, dimensions(each.launch.grid), dimensions(each.launch.block)
        alike.setdefault(key, []).append(each)
    counted = ("instructions", "global sectors", "shared wavefronts")
    headings = ("kernel", "grid", "block", "launches", "predicted us", "limited by", *counted)
    rows = []
    for (_, grid_text, block_text), group in alike.items():
        own = Counts(**summed(group))
        label = simulated.kernel_label(group[0]) + (
            " (sampled)" if any(each.sampled for each in group) else ""
        )
        counts = (f"{each:,}" for each in (own.instructions, own.global_sectors, own.shared_wavefronts))
        whole = SimulationFindings.of(group).predicted
        time = (roughly(whole.time_us), LIMITERS[whole.limiter]) if whole else ("", "")
        rows.append((label, grid_text, block_text, f"{len(group):,}", *time, *counts))
    numbers = ("launches", "predicted us", *counted)
    return Sheet(
        headings, rows, numbers, ("block", "launches", "limited by"), optional=(*counted[::-1], "block")
    )


def _worst_wastes(launches: Launches) -> list[simulated.Waste]:
    """Each place once for each kind, by the share of its launch's total that it wastes."""
    ranked = sorted(
        (each for launch in launches for each in simulated.wastes(launch)), key=lambda w: -w.share
    )
    worst: dict[tuple[str, str, str], simulated.Waste] = {}
    for each in ranked:
        worst.setdefault((each.place, each.kernel, each.kind), each)
    return list(worst.values())[:_MOST_WASTES]
