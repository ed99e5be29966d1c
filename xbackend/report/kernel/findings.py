"""A kernel's hazards and grade in words, with the instructions that show them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich.console import Group
from rich.table import Table
from rich.text import Text

from xbackend.isa.instruction import Language
from xbackend.model.code.kernel import Kernel
from xbackend.model.code.names import is_mendable
from xbackend.model.code.shape import Missing, Shape, Undecided, format_address
from xbackend.model.code.verdict import Citation, Grade, Hazard, Verdict
from xbackend.model.words import count
from xbackend.report.kernel.prices import first_source, folded, major, minor_text, price_text
from xbackend.report.runs.cases import grouped
from xbackend.report.text import Row, graded, hanging, listed, one_row, plain, short_places

# The text of source lines, by `file:line`.
Quoted = Mapping[str, str]
_NO_LINES: Quoted = {}
_MOST_SITES, _MOST_UNDECIDED = 4, 3
_OPTION_HINTS = {
    Missing.BLOCK: "; inspect, analyze and diff take it as --block or block=",
    Missing.ARGUMENT: "; inspect, analyze and diff take it as --arg",
}


def priced_rows(hazards: Sequence[Hazard], language: Language, quoted: Quoted = _NO_LINES) -> Iterator[Row]:
    """The hazards, the largest first, and the minor ones in one row."""
    for hazard in major(hazards):
        yield "hazard", Text.assemble(plain(hazard.rule, "bold yellow"), plain(f": {hazard.message}"))
        if hazard.sites:
            yield "", cited(hazard.sites, language, hazard.count, quoted, with_control=False)
        if price := price_text(hazard):
            yield "price", plain(price, "dim" if hazard.share is None else "bold")
        yield "remedy", plain(hazard.remedy)
    if minor := minor_text(hazards):
        yield "minor", plain(minor, "dim")


def hazard_rows(hazards: Sequence[Hazard], shape: Shape, quoted: Quoted = _NO_LINES) -> Iterator[Row]:
    yield from priced_rows(hazards, shape.language, quoted)
    for each in shape.undecided:
        yield (
            "undecided",
            plain(f"{undecided_text(each)} ({undecided_places(each, shape.language)})", "magenta"),
        )
    if not hazards and shape.instructions and not shape.undecided:
        unknown = "unknown, since not all of the code could be read"
        yield "hazards", Text(unknown if is_unread(shape) else "none found")


def is_own(kernel: Kernel) -> bool:
    """Whether the user may be able to change its code, which they cannot for a library's."""
    return not kernel.origin or is_mendable(kernel.origin)


def is_unread(shape: Shape) -> bool:
    """Whether some of its code could not be read."""
    return bool(shape.instructions and (shape.warnings or shape.unknown_opcodes))


def stage_name(stage: str) -> str:
    return "the frontend" if stage == "frontend" else stage


def blame(verdict: Verdict) -> str:
    """A clause on the stage that changed the shape; empty if that is not known."""
    return {"frontend": ", already in the PTX", "ptxas": ", by ptxas"}.get(verdict.stage or "", "")


def undecided_text(undecided: Undecided) -> str:
    return undecided.message + _OPTION_HINTS.get(undecided.missing, "")


def undecided_places(undecided: Undecided, language: Language) -> str:
    """The first few source lines of the accesses, or else their addresses."""
    places = list(
        dict.fromkeys(each.source or format_address(language, each.address) for each in undecided.sites)
    )
    is_cut = len(places) > _MOST_UNDECIDED or undecided.count > len(undecided.sites)
    return ", ".join([*short_places(places[:_MOST_UNDECIDED]), *(["..."] if is_cut else [])])


def doubts(shape: Shape) -> list[str]:
    """Why a kernel with no hazards may still have some: unread code, unknown opcodes, undecided accesses."""
    found = list(shape.warnings) if shape.instructions or shape.truncated else []
    found += [f"unknown {opcode} x{number}" for opcode, number in shape.unknown_opcodes.items()]
    lacking = ", ".join(each.missing for each in shape.undecided)
    return [*found, f"undecided ({lacking})"] if lacking else found


def hazard_notes(found: Iterable[tuple[str, Hazard, Quoted]]) -> Iterator[Table]:
    """One note for each rule, the largest first, with each kernel's source line, remedy and price.

    The minor hazards share one last note.
    """
    by_rule: dict[str, dict[str, tuple[Hazard, Quoted]]] = {}
    for whose, hazard, quoted in sorted(found, key=lambda each: each[1].rank):
        by_rule.setdefault(hazard.rule, {}).setdefault(whose, (hazard, quoted))
    minor: dict[str, Hazard] = {}
    for rule, owners in by_rule.items():
        first = next(iter(owners.values()))[0]
        lines = [plain(f"{rule}: {first.message}.")]
        if small := {whose: hazard for whose, (hazard, _) in owners.items() if hazard.is_minor}:
            minor[f"{rule} ({', '.join(small)})"] = next(iter(small.values()))
        large = [(whose, *each) for whose, each in owners.items() if not each[0].is_minor]
        for remedy, same in grouped(large, lambda each: each[1].remedy).items():
            places = (f"{whose} ({first_source(each)})".removesuffix(" ()") for whose, each, _ in same)
            lines.append(plain(f"{listed(places)}: {remedy}."))
            details = ((quoted.get(first_source(each)), price_text(each)) for _, each, quoted in same)
            lines += [
                one_row(plain(f"    {line}")) for pair in dict.fromkeys(details) for line in pair if line
            ]
        if not first.is_minor:
            yield hanging(Text("!", "yellow"), Group(*lines))
    if minor:
        yield hanging(Text("minor", "dim"), plain(f"{folded(minor, minor.values())}.", "dim"))


def notes_on_hazards(named: Iterable[tuple[str, Kernel]]) -> Iterator[Table]:
    """`hazard_notes` for those of the named kernels whose code the user can change."""
    own = ((name, kernel) for name, kernel in named if is_mendable(kernel.origin))
    return hazard_notes((name, hazard, each.quoted_lines) for name, each in own for hazard in each.hazards)


def verdict_rows(verdict: Verdict | None, language: Language, quoted: Quoted) -> Iterator[Row]:
    if verdict is None:
        return
    stage = f", changed by {stage_name(verdict.stage)}" if verdict.stage else ""
    yield "grade", Text.assemble(graded(verdict.grade), plain(f"{stage}; meant: {verdict.intent}"))
    for evidence in (each for each in verdict.evidence if each.grade.rank):
        yield "", Text.assemble(graded(evidence.grade), plain(f": {evidence.reason}"))
        if evidence.sites:
            yield "", cited(evidence.sites, language, quoted=quoted, indent="  ")
    if held := [each.reason for each in verdict.evidence if not each.grade.rank]:
        yield "", Text.assemble(graded(Grade.STABLE), plain(f": {'; '.join(held)}"))
    for note in verdict.notes:
        yield "", plain(note, "dim")


def cited(
    sites: Sequence[Citation],
    language: Language,
    total: int = 0,
    quoted: Quoted = _NO_LINES,
    with_control: bool = True,
    indent: str = "",
) -> Text:
    """The first few instructions, each under the source line that it came from where that can be quoted."""
    shown, lines = sites[:_MOST_SITES], []
    for place, own in grouped(shown, lambda site: site.source if site.source in quoted else None).items():
        lines += [plain(f"{place}  {quoted[place]}")] if place else []
        for site in own:
            control, source = site.control if with_control else "", "" if place else site.source
            words = (format_address(language, site.address), control, site.text[:120], source)
            lines.append(plain(("  " if place else "") + "  ".join(filter(None, words)), "dim"))
    if total > len(shown):
        lines.append(Text(f"and {count(total - len(shown), 'more instruction')}", "dim"))
    return one_row(Text("\n").join(Text(indent) + line for line in lines))
