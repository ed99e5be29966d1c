"""The sentences that open a result: is it right, how long does it take, and what should change first."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from rich.text import Text

from xbackend.isa.instruction import Language
from xbackend.model.code.kernel import Kernel
from xbackend.model.code.shape import Missing, format_address
from xbackend.model.code.verdict import MINOR_SHARE, Hazard
from xbackend.model.words import count
from xbackend.report.kernel.findings import Quoted, cited, is_own, is_unread
from xbackend.report.kernel.parts import KernelPart
from xbackend.report.kernel.prices import first_source, major, major_rules, worth_text
from xbackend.report.predicted import predicted_sentence
from xbackend.report.runs.cases import grouped
from xbackend.report.text import Row, graded, listed, percent, plain, tallied

_MOST_RULES = 6
_OPTIONS = {Missing.BLOCK: "--block", Missing.ARGUMENT: "--arg"}


@dataclass(frozen=True)
class Advice:
    """A hazard with the code that shows it. `whose` names its kernel, where there are several."""

    hazard: Hazard
    language: Language
    quoted: Quoted
    whose: str = ""
    # False for a library's code, which the user cannot change.
    is_own: bool = True
    # Where its kernel is one of several that a program launches: its kernel's share of their time,
    # the share that mending it is taken to save if that is known, and that time in words.
    kernel_share: float | None = None
    program_share: float | None = None
    whole: str = ""

    @property
    def is_negligible(self) -> bool:
        """Whether it is major for its kernel alone, and not for the program."""
        most = self.kernel_share if self.program_share is None else self.program_share
        return most is not None and most < MINOR_SHARE

    @property
    def headline(self) -> str:
        """What to change, where, and what that is worth."""
        source = first_source(self.hazard)
        what = (self.hazard.rule, self.whose and f"in {self.whose}", source and f"at {source}")
        text = ", ".join(filter(None, (" ".join(filter(None, what)), worth_text(self.hazard))))
        if self.program_share is not None:
            return f"{text}. That is about {percent(self.program_share)} of {self.whole}"
        if self.kernel_share is not None:
            return f"{text}. Its kernel has {percent(self.kernel_share)} of {self.whole}"
        return text

    def rows(self) -> Iterator[Row]:
        hazard = self.hazard
        yield "why", plain(hazard.message)
        yield "remedy", plain(hazard.remedy)
        if hazard.sites:
            yield "where", cited(hazard.sites, self.language, hazard.count, self.quoted, with_control=False)


def titled(advice: Iterable[Advice]) -> Iterator[tuple[str, Advice]]:
    """Each with the sentence that stands above its rows."""
    for position, each in enumerate(advice):
        start = "In the library's code" if not each.is_own else "Then" if position else "Change first"
        yield f"{start}: {each.headline}.", each


def advice_on(parts: Iterable[KernelPart]) -> list[Advice]:
    """The hazards of the user's own kernels that are worth a change, by the time that they save."""
    return [each for each in _ranked_advice(parts) if not each.is_negligible]


def negligible_text(parts: Iterable[KernelPart]) -> str:
    """The hazards that `advice_on` leaves out for their kernels' small share. Empty if there is none."""
    small = [each for each in _ranked_advice(parts) if each.is_negligible]
    names = dict.fromkeys(" in ".join(filter(None, (each.hazard.rule, each.whose))) for each in small)
    each = " each" if len(names) > 1 else ""
    return f"{listed(names)}: under {MINOR_SHARE:.0%}{each} of {small[0].whole}" if names else ""


def _ranked_advice(parts: Iterable[KernelPart]) -> list[Advice]:
    """Of one name's kernels that have a hazard at the same line, the largest stands for all."""
    found = [(part, hazard) for part in parts if is_own(part.kernel) for hazard in major(part.kernel.hazards)]
    found.sort(key=lambda each: (-(_saved_us(*each) or 0), each[1].rank))
    ranked = []
    for same in grouped(found, lambda each: (each[0].name, each[1].rule, first_source(each[1]))).values():
        (part, hazard), time_us = same[0], sum(each.time_us for each, _ in same)
        advice = Advice(hazard, part.kernel.shape.language, part.kernel.quoted_lines, part.name)
        saved_us = _saved_us(part, hazard)
        # A program runs all of them, whereas of candidates only one runs.
        if part.whole_us and saved_us is not None:
            saved_us = sum(_saved_us(*each) or 0 for each in same)
        if part.time_us < part.whole_us:
            share = None if saved_us is None else saved_us / part.whole_us
            advice = replace(
                advice, kernel_share=time_us / part.whole_us, program_share=share, whole=part.whole
            )
        ranked.append((saved_us or 0, advice))
    return [advice for _, advice in sorted(ranked, key=lambda each: -each[0])]


def _saved_us(part: KernelPart, hazard: Hazard) -> float | None:
    """Over all its launches, if their time is known. A weight does not stand in for a refused price."""
    if not part.whole_us:
        return hazard.saves_us
    return None if hazard.worth is None or hazard.why_unpriced else hazard.worth * part.time_us


def urgency(kernel: Kernel) -> tuple[int, float, int, int]:
    """Sorts the worst grade first, then the largest hazard, spills, and code that could not be read."""
    hazards = major(kernel.hazards)
    return (
        -kernel.verdict.grade.rank if kernel.verdict else 0,
        -max((each.saves_us or each.worth or 1e-9 for each in hazards), default=0),
        -(kernel.resources.spill_store_bytes or 0),
        -is_unread(kernel.shape),
    )


def kernel_time(kernel: Kernel) -> str:
    """Its predicted time, or else its main loop's cycles if those are more than a lower bound."""
    if kernel.predicted:
        return predicted_sentence(kernel.predicted, "its largest launch" if len(kernel.launches) > 1 else "")
    main = kernel.shape.main_loop
    if main is None or main.prediction is None or main.prediction.why_bound:
        return ""
    where = main.source or format_address(kernel.shape.language, main.start)
    return f"The loop at {where} is predicted to take {main.prediction.cycles:g} cycles a trip for one warp."


def no_hazard_text(kernel: Kernel) -> str:
    """What is known of a kernel without a major hazard. Empty if it has no code."""
    shape = kernel.shape
    if not shape.instructions:
        return ""
    if is_unread(shape):
        return "Hazards: unknown, since not all of the code could be read."
    if shape.undecided:
        return f"Hazards: {'no major one is' if kernel.hazards else 'none is'} certain."
    return "Hazards: only minor ones." if kernel.hazards else "Hazards: none found."


def grade_tally(kernels: Sequence[Kernel]) -> Text:
    """How many have each grade, the worst first. Empty if none was graded."""
    verdicts = [each.verdict for each in kernels if each.verdict]
    grades = sorted(Counter(each.grade for each in verdicts).items(), key=lambda each: -each[0].rank)
    tally = Text(", ").join(Text.assemble(f"{number:,} ", graded(grade)) for grade, number in grades)
    meant = listed(dict.fromkeys(each.intent for each in verdicts))
    return Text.assemble("Grades: ", tally, plain(f"; meant: {meant}")) if verdicts else Text()


def hazard_tally(kernels: Sequence[Kernel], noun: str = "kernel") -> str:
    """How many have a major hazard, of which rules, and for how many that is not known."""
    whole = count(len(kernels), noun)
    rules = Counter(rule for each in kernels for rule in major_rules(each.hazards))
    clean = [each for each in kernels if not major(each.hazards)]
    unknown = sum(is_unread(each.shape) or bool(each.shape.undecided) for each in clean)
    if rules:
        found = f"Hazards in {len(kernels) - len(clean):,} of {whole}: {tallied(rules, _MOST_RULES)}."
        return f"{found} Undecided in {unknown:,} more." if unknown else found
    if not any(each.shape.instructions for each in kernels):
        return f"Hazards: unknown, since there is no code for the {whole}."
    major_one = "no major one" if any(each.hazards for each in kernels) else "none"
    if unknown:
        return f"Hazards: {major_one} is certain. Undecided in {unknown:,} of {whole}."
    return f"Hazards: {major_one} found in {whole}."


def undecided_hint(kernels: Iterable[Kernel]) -> str:
    """The options that would decide the undecided accesses. Empty if there is none."""
    missing = {each.missing for kernel in kernels for each in kernel.shape.undecided}
    options = listed(option for fact, option in _OPTIONS.items() if fact in missing)
    return f"Give the launch's {options} to decide the undecided accesses." if options else ""
