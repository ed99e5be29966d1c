"""One kernel's shape, hazards and verdict, as labelled rows for the terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict

from rich.table import Table
from rich.text import Text

from xbackend.isa.instruction import Family, Language, Space
from xbackend.isa.resources import Resources
from xbackend.model.code.occupancy import Occupancy
from xbackend.model.code.shape import (
    Access,
    Chain,
    Loop,
    Missing,
    Pattern,
    Prediction,
    Shape,
    Undecided,
    format_address,
)
from xbackend.model.code.verdict import Citation, Hazard, Verdict
from xbackend.report.text import count, dimensions, graded, hanging, listed, plain, size

Row = tuple[str, Text]
# The text of source lines, by `file:line`.
Quoted = Mapping[str, str]
_NONE: Quoted = {}
# What fits on a screen. --json has everything.
_MOST_LOOPS, _MOST_ACCESSES, _MOST_CHAINS, _MOST_SOURCES, _MOST_SITES = 4, 8, 4, 5, 4
_MOST_UNDECIDED = 2
_PATTERNS = {
    Pattern.BROADCAST: "one address for all lanes",
    Pattern.IRREGULAR: "lanes in an uneven pattern",
    Pattern.GATHER: "at loaded indices",
    Pattern.UNKNOWN: "lane stride unknown",
}
_WAYS_TO_GIVE = {
    Missing.BLOCK: "; inspect, analyze and diff take it as --block or block=",
    Missing.ARGUMENT: "; inspect, analyze and diff take it as --arg",
}


def grid(rows: Iterable[Row]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in rows:
        table.add_row(Text(f"  {label}"), text)
    return table


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number} {name}" for name, number in counts.items())


def _first(lines: Sequence[str], most: int) -> str:
    return "\n".join([*lines[:most], *[f"and {len(lines) - most} more"] * (len(lines) > most)])


def resource_rows(resources: Resources, shape: Shape) -> Iterator[Row]:
    known = {name.replace("_", " "): value for name, value in asdict(resources).items() if value is not None}
    if resources.registers is None and shape.registers_written:
        known["registers written (the file does not state the allocation)"] = shape.registers_written
    if known:
        yield "resources", plain(_counted(known))


def note_rows(notes: Sequence[str]) -> Iterator[Row]:
    return (("ptxas", plain(note, "yellow")) for note in notes)


def shape_rows(shape: Shape, ptx: Shape | None = None) -> Iterator[Row]:
    for warning in shape.warnings if shape.instructions or shape.truncated else ():
        yield "warning", plain(warning, "yellow")
    if not shape.instructions:
        return
    mix = {name: n for name, n in (shape.pipes or shape.families).items() if name not in ("none", Family.NOP)}
    by = "pipe" if shape.pipes else "kind"
    yield shape.language.value, plain(f"{count(shape.instructions, 'instruction')}; by {by}: {_counted(mix)}")
    if shape.unknown_opcodes:
        yield "unknown", plain(_counted(shape.unknown_opcodes), "magenta")
    if shape.math:
        yield "math", plain(", ".join(shape.math))
    accesses = sorted(
        (a for a in shape.accesses if a.space is not Space.CONSTANT), key=lambda a: -a.count * a.bits
    )
    if accesses:
        yield "memory", plain(_first(list(map(_access, accesses)), _MOST_ACCESSES))
    yield from _idiom_rows(shape, ptx)
    largest = sorted(shape.loops, key=lambda loop: -loop.instructions)[:_MOST_LOOPS]
    innermost = max(largest, key=lambda loop: (loop.nesting, loop.instructions), default=None)
    for loop in sorted(largest, key=lambda loop: loop.start):
        yield "loop", plain(_loop(loop, shape.language))
        if loop is innermost:
            costliest = loop.prediction and loop.prediction.critical
            yield "costliest" * bool(costliest), _sites(costliest or loop.critical_path, shape.language)
    if len(shape.loops) > len(largest):
        yield "", plain(f"and {count(len(shape.loops) - len(largest), 'smaller loop')}")
    if shape.source_lines:
        busiest = list(shape.source_lines.items())[:_MOST_SOURCES]
        yield "source", plain(", ".join(f"{line} ({number})" for line, number in busiest))


def _access(access: Access) -> str:
    layout = _PATTERNS.get(access.pattern) or f"lane stride {access.lane_stride} B"
    facts = [layout] * (access.space is not Space.LOCAL) + [access.cache_hint] * bool(access.cache_hint)
    return ", ".join([f"{access.count} x {access.bits}-bit {access.space} {access.kind}", *facts])


def _idiom_rows(shape: Shape, ptx: Shape | None) -> Iterator[Row]:
    """The kernel's own instruction on each side that it is known for, and the usual form on the other."""
    own = {
        (each.language, idiom.meaning): idiom for each in filter(None, (shape, ptx)) for idiom in each.idioms
    }
    lines = []
    for idiom in shape.idioms:
        forms = [
            next(word for word in own[language, idiom.meaning].example.split() if not word.startswith("@"))
            if (language, idiom.meaning) in own
            else usual
            for language, usual in ((Language.PTX, idiom.ptx), (Language.SASS, idiom.sass))
        ]
        lines.append(f"{idiom.count} x {idiom.meaning}: {forms[0]} -> {forms[1]}")
    if lines:
        yield "idioms", plain("\n".join(lines))


def _loop(loop: Loop, language: Language) -> str:
    facts = [count(loop.instructions, "instruction")]
    if loop.unroll > 1:
        facts.append(f"unrolled {loop.unroll} times")
    if loop.nesting > 1:
        facts.append(f"nested {loop.nesting} deep")
    where = format_address(language, loop.start) + (f" ({loop.source})" if loop.source else "")
    kinds = Counter(map(_chain, loop.chains)).most_common()
    chains = [_first([f"{count(n, 'chain')} of {kind}" for kind, n in kinds], _MOST_CHAINS)] if kinds else []
    path = f"critical path: {count(loop.critical_length, 'dependent instruction')}"
    cycles = [_cycles(loop.prediction)] if loop.prediction else []
    return "\n".join((f"{where}: {', '.join(facts)}", *chains, path, *cycles))


def _cycles(prediction: Prediction) -> str:
    parts = ", ".join(f"{cycles:g} {cause}" for cause, cycles in prediction.parts.items())
    trip = f"{prediction.cycles:g} cycles a trip for one warp"
    if prediction.why_bound:
        return f"at least {trip}, a lower bound since {prediction.why_bound} ({parts})"
    return f"predicted {trip}, limited by {prediction.limiter} ({parts})"


def occupancy_text(held: Occupancy) -> str:
    return f"{held.share:.0%} occupancy" + f", limited by {listed(list(held.limiters))}" * (held.share < 1)


def occupancy_rows(held: Occupancy | None) -> Iterator[Row]:
    if held:
        blocks = f"{count(held.blocks, 'block')} of {held.block_threads} threads fit a multiprocessor"
        yield "occupancy", plain(f"{blocks}: {occupancy_text(held)}")


def _chain(chain: Chain) -> str:
    mixed = f" with {', '.join(chain.mixed_with)}" if chain.mixed_with else ""
    return f"{chain.depth} {chain.opcode}{mixed}{'' if chain.simple else ', forking and joining'}"


def hazard_rows(hazards: Sequence[Hazard], shape: Shape, quoted: Quoted = _NONE) -> Iterator[Row]:
    for hazard in hazards:
        yield "hazard", Text.assemble(plain(hazard.rule, "bold yellow"), plain(f": {hazard.message}"))
        if hazard.sites:
            yield "", _sites(hazard.sites, shape.language, hazard.count, quoted)
        yield "remedy", plain(hazard.remedy)
    for each in shape.undecided:
        yield "undecided", plain(undecided_text(each), "magenta")
        yield "", _sites(each.sites[:_MOST_UNDECIDED], shape.language, each.count, quoted)
    if not hazards and shape.instructions and not shape.undecided:
        unread = shape.warnings or shape.unknown_opcodes
        yield "hazards", Text("unknown, since not all of the code could be read" if unread else "none found")


def undecided_text(undecided: Undecided) -> str:
    return undecided.message + _WAYS_TO_GIVE.get(undecided.missing, "")


def doubts(shape: Shape) -> list[str]:
    """Why a row of a list with no hazard in it may still not be clean."""
    found = list(shape.warnings) if shape.instructions or shape.truncated else []
    found += [f"unknown {opcode} x{number}" for opcode, number in shape.unknown_opcodes.items()]
    lacking = ", ".join(each.missing for each in shape.undecided)
    return [*found, f"undecided ({lacking})"] if lacking else found


def hazard_notes(found: Iterable[tuple[str, Hazard, Quoted]]) -> Iterator[Table]:
    """Each rule once, with a line and a remedy for everyone who has it."""
    by_rule: dict[str, dict[str, tuple[Hazard, Quoted]]] = {}
    for whose, hazard, quoted in found:
        by_rule.setdefault(hazard.rule, {}).setdefault(whose, (hazard, quoted))
    for rule, owners in by_rule.items():
        lines = [f"{rule}: {next(iter(owners.values()))[0].message}."]
        for whose, (hazard, quoted) in owners.items():
            source = next((site.source for site in hazard.sites if site.source), "")
            lines.append(f"{whose}{f' ({source})' * bool(source)}: {hazard.remedy}.")
            lines += [f"    {quoted[source]}"] if source in quoted else []
        yield hanging(Text("!", "yellow"), plain("\n".join(lines)))


def shape_summary(shape: Shape) -> str:
    """What fits in a table's cell."""
    if not shape.instructions:
        return ""
    widths = [shape.widest(kind, Space.GLOBAL) for kind in (Family.LOAD, Family.STORE)]
    facts = [f"{shape.instructions} instr", count(len(shape.loops), "loop") * bool(shape.loops)]
    facts += [f"{name}{bits}" for name, bits in zip(("ld", "st"), widths, strict=True) if bits]
    facts += [
        name
        for name, family in (("mma", Family.TENSOR), ("async", Family.ASYNC_COPY))
        if family in shape.families
    ]
    return ", ".join(filter(None, facts))


def launch_summary(
    grid: Sequence[int],
    block: Sequence[int],
    others: int,
    used: Resources,
    shape: Shape | None,
    held: Occupancy | None,
) -> str:
    """`others` counts its other launch configurations."""
    facts = (
        f"grid {dimensions(grid)}, block {dimensions(block)}" + f" (+{others})" * bool(others),
        f"{used.registers} regs" * bool(used.registers),
        f"{size(used.shared_bytes)} shared" if used.shared_bytes else "",
        f"{held.share:.0%} occupancy" if held else "",
        shape_summary(shape) if shape else "",
    )
    return ", ".join(filter(None, facts))


def verdict_rows(verdict: Verdict | None, language: Language, quoted: Quoted = _NONE) -> Iterator[Row]:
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
            yield "", _sites(evidence.sites, language, quoted=quoted)
    for note in verdict.notes:
        yield "", plain(note, "dim")


def _sites(sites: Sequence[Citation], language: Language, total: int = 0, quoted: Quoted = _NONE) -> Text:
    return plain("\n".join(site_lines(sites, language, total, quoted)), "dim")


def site_lines(sites: Sequence[Citation], language: Language, total: int, quoted: Quoted) -> list[str]:
    """The first few instructions, and then the source lines that they came from."""
    shown = sites[:_MOST_SITES]
    rows = ((format_address(language, s.address), s.control, s.text[:120], s.source) for s in shown)
    lines = ["  " + "  ".join(filter(None, row)) for row in rows]
    more = [f"  and {total - len(shown)} more"] if total > len(shown) else []
    places = dict.fromkeys(site.source for site in shown if site.source in quoted)
    return [*lines, *more, *(f"  {place}  {quoted[place or '']}" for place in places)]
