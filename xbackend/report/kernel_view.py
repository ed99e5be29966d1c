"""One kernel's shape and verdict in the terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from xbackend.isa.instruction import Family, Language, Space
from xbackend.model.reading import Analysis
from xbackend.model.record import Record
from xbackend.model.shape import Chain, Loop, Shape, format_address
from xbackend.model.verdict import Site, Verdict
from xbackend.report.text import count, graded, microseconds, plain

Row = tuple[str, Text]


def render_analysis(analysis: Analysis) -> Iterator[RenderableType]:
    for kernel in analysis.kernels:
        yield Text.assemble(
            plain(kernel.name, "bold"), plain(f"  {kernel.arch or 'architecture not stated'}", "dim")
        )
        yield _grid([*_shape_rows(kernel.shape), *_verdict_rows(kernel.verdict, kernel.shape.language)])
        yield Text()


def render_cell(record: Record) -> Iterator[RenderableType]:
    yield plain(record.key, "bold")
    yield _grid(_cell_rows(record))
    if record.detail:
        yield plain(record.detail.rstrip(), "dim")


def _grid(rows: Iterable[Row]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in rows:
        grid.add_row(Text(f"  {label}"), text)
    return grid


def _cell_rows(record: Record) -> Iterator[Row]:
    yield "status", plain(f"{record.status}: {record.cause}" if record.cause else record.status)
    if (timing := record.timing) and record.device:
        how = f"{len(timing.samples_us)} samples, {timing.method}, {timing.l2} L2, {record.device.name}"
        yield (
            "time",
            plain(
                f"{microseconds(timing.median_us)} us, interquartile range {timing.spread_us:.2f} us ({how})"
            ),
        )
    for launch in record.launches:
        where = f" grid {launch.grid} block {launch.block}" if launch.grid else ""
        yield "launch", plain(f"{microseconds(launch.time_us)} us {launch.name[:100]}{where}")
    if record.metrics:
        yield "metrics", plain(", ".join(f"{name} {value:.4g}" for name, value in record.metrics.items()))
    if check := record.check:
        allowed = f"{check.absolute_tolerance:.2g} + {check.relative_tolerance:.2g} |expected|"
        yield "error", plain(f"at most {check.max_abs_error:.2g}, where {allowed} is allowed")
    for artifact in record.artifacts:
        yield "tools", plain(", ".join(f"{name} {version}" for name, version in artifact.tools.items()))
        yield "flags", plain(" ".join(artifact.flags))
        used = {
            name.replace("_", " "): value
            for name, value in vars(artifact.resources).items()
            if value is not None
        }
        yield "resources", plain(", ".join(f"{value} {name}" for name, value in used.items()))
        yield from _shape_rows(artifact.shape)
        yield from _verdict_rows(artifact.verdict, Language.SASS)


def _shape_rows(shape: Shape) -> Iterator[Row]:
    for warning in shape.warnings:
        yield "warning", plain(warning, "yellow")
    mix = ", ".join(f"{number} {family}" for family, number in shape.families.items() if family != Family.NOP)
    yield shape.language.value, plain(f"{count(shape.instructions, 'instruction')}: {mix}")
    if shape.unknown_opcodes:
        yield (
            "unknown",
            plain(", ".join(f"{n} {opcode}" for opcode, n in shape.unknown_opcodes.items()), "magenta"),
        )
    accesses = [
        f"{a.count} x {a.bits}-bit {a.space} {a.kind}"
        for a in shape.accesses
        if a.space is not Space.CONSTANT
    ]
    if accesses:
        yield "memory", plain(", ".join(accesses))
    for loop in shape.loops:
        yield "loop", plain(_loop(loop, shape.language))


def _loop(loop: Loop, language: Language) -> str:
    facts = [count(loop.instructions, "instruction")]
    if loop.unroll > 1:
        facts.append(f"unrolled {loop.unroll} times")
    if loop.nesting > 1:
        facts.append(f"nested {loop.nesting} deep")
    where = format_address(language, loop.start) + (f" ({loop.source})" if loop.source else "")
    chains = [
        f"\n  {count(number, 'chain')} of {kind}"
        for kind, number in Counter(map(_chain, loop.chains)).items()
    ]
    return f"{where}: {', '.join(facts)}{''.join(chains)}"


def _chain(chain: Chain) -> str:
    mixed = f" with {', '.join(chain.mixed_with)}" if chain.mixed_with else ""
    return f"{chain.depth} {chain.opcode}{mixed}{'' if chain.simple else ', forking and joining'}"


def _verdict_rows(verdict: Verdict | None, language: Language) -> Iterator[Row]:
    if verdict is None:
        return
    stage = (
        f", changed by {'the frontend' if verdict.stage == 'frontend' else verdict.stage}"
        if verdict.stage
        else ""
    )
    yield "grade", Text.assemble(graded(verdict.grade), plain(f"{stage}; meant: {verdict.intent}"))
    for evidence in verdict.evidence:
        yield "", Text.assemble(graded(evidence.grade), plain(f": {evidence.reason}"))
        if evidence.grade.rank and evidence.sites:
            yield "", _sites(evidence.sites, language)
    for note in verdict.notes:
        yield "", plain(note, "dim")


def _sites(sites: Iterable[Site], language: Language) -> Text:
    lines = (f"  {format_address(language, s.address)}  {s.text}  {s.source or ''}".rstrip() for s in sites)
    return plain("\n".join(lines), "dim")
