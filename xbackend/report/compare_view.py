"""A run that `compare` made: one row for each callable."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from xbackend.model.key import format_settings
from xbackend.model.names import is_mendable, short_name
from xbackend.model.ranking import fastest
from xbackend.model.record import Record
from xbackend.report.explain import explain, standing
from xbackend.report.kernel_view import hazard_notes, shape_summary
from xbackend.report.text import count, hanging, microseconds, plain, table_of


def render_comparison(records: Sequence[Record]) -> Iterator[RenderableType]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record.key.rivalry, []).append(record)
    for rivals in groups.values():
        key, best = rivals[0].key, fastest(rivals)
        yield Text.assemble(
            plain(key.probe, "bold"), plain(f"  {key.arch} {format_settings(key.parameters)}", "dim")
        )
        numbers = ("us", "±", "rank", "GB/s", "err", "regs")
        table = table_of("", *numbers[:5], "kernels", "regs", "shape", "hazards", numbers=numbers)
        for record in rivals:
            table.add_row(plain(record.key.variant), *_cells(record, best))
        yield table
        for sentence in explain({"": rivals}):
            yield hanging(Text("-"), plain(sentence))
        own = ((r.key.variant, each) for r in rivals for each in r.artifacts if is_mendable(each.origin))
        yield from hazard_notes(
            (name, hazard, each.quoted_lines) for name, each in own for hazard in each.hazards
        )
        for record in rivals:
            for why in dict.fromkeys(launch.why_no_code for launch in record.launches if launch.why_no_code):
                yield hanging(Text("no SASS", "yellow"), plain(f"{record.key.variant}: {why}"))


def _cells(record: Record, best: Record | None) -> list[Text]:
    if (timing := record.timing) is None or record.check is None:
        return [*[Text()] * 5, plain(record.status, "red")]
    main = record.main_artifact
    longest = max(record.launches, key=lambda launch: launch.time_us, default=None)
    kernels = short_name(longest.name) if longest else ""
    others = len(record.launches) - 1
    rules = dict.fromkeys(
        h.rule for each in record.artifacts if is_mendable(each.origin) for h in each.hazards
    )
    cells = (
        microseconds(timing.median_us),
        f"{50 * timing.spread_us / timing.median_us:.1f}%" if timing.median_us else "",
        standing(record, best) if timing.median_us else "",
        f"{record.bandwidth_gb_s:,.0f}" if record.bandwidth_gb_s else "",
        f"{record.check.max_abs_error:.0e}" if record.check.max_abs_error else "exact",
        f"{kernels} and {count(others, 'more', 'more')}" if others > 0 else kernels,
        main.resources.registers or "" if main else "",
        shape_summary(main.shape) if main else "",
    )
    return [*map(plain, cells), plain(", ".join(rules), "yellow")]
