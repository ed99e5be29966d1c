"""A run in the terminal: one table for each probe, with the backends side by side."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from xbackend.model.hazard import Hazard
from xbackend.model.key import LIBRARY, Parameters, short_names
from xbackend.model.ranking import fastest, ties, time_of
from xbackend.model.record import Record, Status
from xbackend.report.explain import explain
from xbackend.report.text import count, graded, hanging, microseconds, plain, times

K = TypeVar("K", bound=Hashable)
_METRIC_UNITS = {"cycles_per_op": "cycles/op"}


def _grouped(records: Sequence[Record], key: Callable[[Record], K]) -> dict[K, list[Record]]:
    groups: dict[K, list[Record]] = {}
    for record in records:
        groups.setdefault(key(record), []).append(record)
    return groups


def render_run(records: Sequence[Record]) -> Iterator[RenderableType]:
    for probe_records in _grouped(records, lambda record: record.key.probe).values():
        yield from _probe(probe_records)
        yield Text()
    for name, record in zip(short_names([record.key for record in records]), records, strict=True):
        if record.cause:
            yield hanging(
                plain(f"{record.status}", "red" if record.status.failed else "dim"),
                plain(f"{name}: {record.cause}"),
            )
    errors = (each.control.error for record in records for each in record.artifacts if each.control)
    for error, cells in Counter(filter(None, errors)).items():
        yield hanging(Text("control", "yellow"), plain(f"{count(cells, 'cell')}: {error}"))
    yield from _summary(records)


def _settings(record: Record) -> Parameters:
    return {"arch": record.key.arch, **record.key.parameters, "environment": record.key.environment}


def _spelled(settings: Parameters) -> str:
    return " ".join(str(value) if name == "arch" else f"{name}={value}" for name, value in settings.items())


def _probe(records: Sequence[Record]) -> Iterator[RenderableType]:
    first = _settings(records[0])
    common = {
        name: value for name, value in first.items() if all(_settings(r).get(name) == value for r in records)
    }
    backends = list(dict.fromkeys(r.key.backend for r in records if r.key.backend != LIBRARY))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in ("", *(backends or [LIBRARY])):
        table.add_column(plain(heading), overflow="fold")
    cases = {}
    for rivals in _grouped(records, lambda record: record.key.rivalry).values():
        own = {name: value for name, value in _settings(rivals[0]).items() if name not in common}
        if own:
            table.add_row(plain(_spelled(own).replace(" ", "\n"), "bold"))
        _add_rivals(table, rivals, backends)
        cases[_spelled(own)] = rivals
    common.pop("environment", None)
    yield Text.assemble(plain(records[0].key.probe, "bold"), "  ", plain(_spelled(common), "dim"))
    yield table
    for sentence in explain(cases):
        yield hanging(Text("-"), plain(sentence))
    yield from _hazard_notes(records)


def _hazard_notes(records: Sequence[Record]) -> Iterator[RenderableType]:
    found: dict[str, dict[str, Hazard]] = {}
    for record in records:
        for hazard in record.hazards:
            found.setdefault(hazard.rule, {}).setdefault(record.key.backend, hazard)
    for rule, by_backend in found.items():
        lines = [f"{rule}: {next(iter(by_backend.values())).message}."]
        for backend, hazard in by_backend.items():
            source = next((f" ({site.source})" for site in hazard.sites if site.source), "")
            lines.append(f"{backend}{source}: {hazard.remedy}.")
        yield hanging(Text("!", "yellow"), plain("\n".join(lines)))


def _add_rivals(table: Table, rivals: Sequence[Record], backends: Sequence[str]) -> None:
    best = fastest(rivals)
    rows = _grouped(rivals, lambda record: (record.key.backend == LIBRARY, record.key.variant))
    for (is_baseline, variant), records in rows.items():
        cells = {record.key.backend: _cell(record, best) for record in records}
        if is_baseline:
            table.add_row(plain(f"({variant})"), cells[LIBRARY])
        else:
            table.add_row(plain(variant), *(cells.get(backend, "") for backend in backends))


def _cell(record: Record, best: Record | None) -> Text:
    lines = []
    if record.grade:
        registers = record.artifacts[0].resources.registers
        lines.append(
            Text.assemble(graded(record.grade), plain(f" {registers} reg" if registers else "", "dim"))
        )
    if record.verdict and record.verdict.stage:
        lines.append(plain(f"by {'the frontend' if record.verdict.stage == 'frontend' else 'ptxas'}", "dim"))
    for control in (artifact.control for artifact in record.artifacts if artifact.control):
        lines.append(
            Text.assemble(("control: ", "dim"), graded(control.verdict.grade) if control.verdict else "none")
        )
    lines += [plain(f"! {hazard.rule}", "yellow") for hazard in record.hazards]
    if record.timing is None:
        untimed = "no GPU" if record.device is None else "not timed"
        state = untimed if record.status is Status.COMPILED else record.status
        return Text("\n").join([*lines, plain(state, "red" if record.status.failed else "dim")])
    timing = record.timing
    spread = f" ±{50 * timing.spread_us / timing.median_us:.1f}%" if timing.median_us else ""
    lines.append(Text(f"{microseconds(timing.median_us)} us{spread} {_standing(record, best)}"))
    facts = [
        f"{record.metrics[name]:.2f} {unit}" for name, unit in _METRIC_UNITS.items() if name in record.metrics
    ]
    facts = facts or [f"{name} {value:.4g}" for name, value in record.metrics.items()]
    if bandwidth := record.bandwidth_gb_s:
        facts.append(f"{bandwidth:,.0f} GB/s" if bandwidth >= 10 else f"{bandwidth:.2g} GB/s")
    if record.check:
        facts.append(f"err {record.check.max_abs_error:.0e}" if record.check.max_abs_error else "exact")
    return Text("\n").join([*lines, plain(", ".join(facts), "dim")])


def _standing(record: Record, best: Record | None) -> str:
    if best is None:
        return ""
    if record is best:
        return "best"
    return "tie" if record.ranked and ties(record, best) else times(time_of(record) / time_of(best))


def _summary(records: Sequence[Record]) -> Iterator[RenderableType]:
    timed = [record.timing for record in records if record.timing]
    failed = sum(record.status.failed for record in records)
    cached = sum(record.cached for record in records)
    yield Text(
        f"{count(len(records), 'cell')}: {len(timed)} timed, {failed} failed, {cached} from the cache."
    )
    devices = ", ".join(sorted({record.device.name for record in records if record.device}))
    if timed:
        yield plain(
            f"Median device time on {devices} with a cold L2, ± half the interquartile range, against the "
            "best rival. err is the largest absolute error. Baselines are in brackets.",
            "dim",
        )
        if any(timing.method == "events" for timing in timed):
            yield Text(
                "CUPTI gave no records, so times come from events and include gaps between launches.",
                "yellow",
            )
    elif records and not devices:
        yield Text("No GPU: the code was compiled and graded, and nothing was verified or timed.", "yellow")
    elif records:
        yield plain(f"Nothing was timed on {devices}.", "yellow")
