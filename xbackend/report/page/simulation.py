"""The page of `simulate`: the answer, then the time and counts of every source line and instruction."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from xbackend.model.code.simulation import Fault, InstructionCounts, LineCounts, SimulatedLaunch
from xbackend.model.code.tuning import Tuning
from xbackend.model.code.verdict import Hazard
from xbackend.model.runs.results import SimulationFindings
from xbackend.model.words import count
from xbackend.report.kernel import launch_time, simulated
from xbackend.report.kernel.answer import titled
from xbackend.report.kernel.prices import minor_text
from xbackend.report.page import blocks
from xbackend.report.page.blocks import Data, Inline, toned
from xbackend.report.page.document import HOME, Document
from xbackend.report.predicted import roughly
from xbackend.report.runs.cases import grouped
from xbackend.report.terminal.simulation import line_sheet
from xbackend.report.terminal.tuning import tuning_remarks, tuning_sheet, tuning_title
from xbackend.report.text import percent, plain, times

_COUNTS = (
    "predicted µs",
    "instructions",
    "share",
    "lanes",
    "global sectors",
    "shared wavefronts",
    "local sectors",
    "FLOPs",
)
# A training step has thousands of launches, and its page should still open.
_MOST_ROWS = 200_000


def render_simulation(found: SimulationFindings) -> str:
    document, launches = Document(found.title), found.launches
    notes = blocks.sentences((f"Note: {note}." for note in found.notes), "warn")
    if len(launches) == 1:
        about = " · ".join(filter(None, (found.title, _about(launches[0]))))
        view = [*_answer(found), notes, _detail(launches[0])]
        document.add_view(HOME, simulated.kernel_label(launches[0]), view, about)
        return document.html()
    rows, room = [], _MOST_ROWS
    for number, launch in enumerate(launches, 1):
        room -= len(launch.by_instruction)
        route, label = f"launch/{number}", f"{number}. {simulated.kernel_label(launch)}"
        view = [*_answer(SimulationFindings.of([launch])), _detail(launch) if room >= 0 else None]
        document.add_view(route, label, view, _about(launch), [blocks.link(found.title, HOME)])
        rows.append(
            [[blocks.link(label, route), _marks(launch.faults)], _about(launch), *_cells(launch, found)]
        )
    listed = blocks.section("Launches", blocks.table(("launch", "", *_COUNTS), rows, _COUNTS))
    about = count(len(launches), "launch", "launches")
    document.add_view(HOME, found.title, [*_answer(found), notes, listed], about)
    return document.html()


def _about(launch: SimulatedLaunch) -> str:
    return f"{simulated.configuration_text(launch)} · {simulated.coverage_text(launch)}"


def tuning_section(tuning: Tuning) -> Data | None:
    table, remarks = blocks.from_terminal_table(tuning_sheet(tuning).table()), tuning_remarks(tuning)
    return blocks.section(tuning_title(tuning), table, blocks.sentences(remarks, "dim"))


def _answer(whole: SimulationFindings) -> list[Data | None]:
    launches, time = whole.launches, launch_time.time_text(whole)
    faults = [_callout(*each) for each in simulated.distinct_faults(launches)]
    return [
        blocks.paragraph(simulated.verdict_text(launches), "lead bad" if faults else "lead good"),
        {"type": "callouts", "items": faults} if faults else None,
        blocks.paragraph(time, "lead" if whole.predicted else "warn") if time else None,
        *_advice(whole),
        blocks.from_terminal_table(line_sheet(launches).table()),
        blocks.facts((name, plain(text)) for name, text in launch_time.time_rows(whole)),
        blocks.figures((name, f"{number:,}", remark) for name, number, remark in simulated.totals(whole)),
        *map(tuning_section, whole.tunings),
        blocks.section("Printed", blocks.preformatted("".join(each.output for each in launches))),
    ]


def _advice(whole: SimulationFindings) -> Iterator[Data | None]:
    advice = launch_time.advice(whole)
    if whole.predicted and not advice:
        yield blocks.paragraph(launch_time.NOTHING_TO_CHANGE)
    launches = (launch for launch, each in whole.findings_by_launch if not each.is_minor)
    for (title, each), launch in zip(titled(advice), launches, strict=True):
        rows = {**dict(each.rows()), "where": _places(each.hazard, launch)}
        yield from (blocks.paragraph(toned(title, "bold")), blocks.facts(rows.items()))
    if minor := minor_text(whole.findings):
        yield blocks.paragraph(f"Minor: {minor}.", "dim")


def _places(hazard: Hazard, launch: SimulatedLaunch) -> Text:
    """Each of the hazard's source lines, with the addresses of all its instructions there."""
    addresses = hazard.addresses
    own = (each for each in launch.by_instruction if each.address in addresses)
    lines = []
    for source, same in grouped(own, lambda each: each.source or "").items():
        lines += [plain(f"{source}  {launch.quoted_lines.get(source, '')}")] if source else []
        lines.append(plain(" ".join(map(simulated.address_text, same)), "dim"))
    return Text("\n").join(lines)


def _callout(launch: SimulatedLaunch, fault: Fault) -> Data:
    message, place, *code = simulated.fault_lines(launch, fault)
    return {
        "tone": "failed",
        "head": toned(f"! {fault.kind}", "bold bad"),
        "body": [f"{message}, {place}.", *(toned(line, "mono below") for line in code)],
        "sites": [],
    }


def _detail(launch: SimulatedLaunch) -> Data | None:
    def order(source: str) -> tuple[str, int]:
        file, _, line = source.rpartition(":")
        return file, int(line)

    lines = [
        [
            [line.source, _marks(each for each in launch.faults if each.source == line.source)],
            _code(launch.quoted_lines.get(line.source, "")),
            *_cells(line, launch),
        ]
        for line in sorted(launch.by_line, key=lambda line: order(line.source or ":0"))
        if line.source
    ]
    instructions = [
        [
            [simulated.address_text(each), _marks(f for f in launch.faults if f.address == each.address)],
            _code(each.text),
            each.source or "",
            *_cells(each, launch),
        ]
        for each in launch.by_instruction
    ]
    tables = {
        "By source line": blocks.table(("line", "code", *_COUNTS), lines, _COUNTS),
        "By instruction": blocks.table(("address", "SASS", "line", *_COUNTS), instructions, _COUNTS),
    }
    return blocks.tabs([(title, [table]) for title, table in tables.items() if table])


def _code(text: str) -> Inline:
    return toned(text, "listed") if text else ""


def _marks(faults: Iterable[Fault]) -> Inline:
    return [toned(f"! {kind}", "bad below") for kind in dict.fromkeys(each.kind for each in faults)]


def _cells(
    own: SimulatedLaunch | LineCounts | InstructionCounts, whole: SimulatedLaunch | SimulationFindings
) -> list[Inline]:
    whole_us = whole.time_us
    share = own.instructions / max(whole.instructions, 1)
    return [
        blocks.meter(own.time_us / whole_us, roughly(own.time_us)) if own.time_us and whole_us else "",
        f"{own.instructions:,}",
        blocks.meter(share, percent(share)),
        simulated.lanes_text(own),
        _traffic(own.global_sectors, own.ideal_global_sectors),
        _traffic(own.shared_wavefronts, own.ideal_shared_wavefronts),
        _traffic(own.local_sectors, 0),
        _traffic(sum(own.flops.values()), 0),
    ]


def _traffic(actual: int, ideal: int) -> Inline:
    if simulated.is_above(actual, ideal):
        return [toned(f"{times(actual / ideal)} ideal  ", "warn"), f"{actual:,}"]
    return f"{actual:,}" if actual else ""
