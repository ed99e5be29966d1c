"""The output of `fusion`: where the compiled function's time goes, and the splits that cost most."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from xbackend.model.code.names import short_name
from xbackend.model.runs.fusion import Compiled, ExternCall, FusedKernel, FusionFindings, RankedSplit
from xbackend.model.words import count
from xbackend.report.fusion import splits, steps
from xbackend.report.fusion.summary import answer, sides_table, time_answer, time_sentences
from xbackend.report.kernel.findings import notes_on_hazards
from xbackend.report.terminal.inspection import kernel_sheet
from xbackend.report.terminal.kernel import Repeats
from xbackend.report.text import bullets, grid, hanging, listed, plain, size, title_line

# Beyond this many steps, they are listed only on request, and without their candidates.
_MOST_IN_DETAIL = 6
_MOST_UNCOMPILED_LINES = 4


def render_fusion(fusion: FusionFindings, in_full: bool = False) -> Iterator[RenderableType]:
    """`in_full` lists every split and step."""
    compiled, ranked = fusion.compiled, fusion.ranked_splits
    in_full = in_full or ranked is None or len(compiled.steps) <= _MOST_IN_DETAIL
    where = f"{fusion.arch}, {fusion.gpu or 'no GPU'}"
    yield title_line(fusion.function, where)
    tone = "green" if fusion.fused else "yellow" if fusion.could_be_one_kernel else ""
    yield plain(answer(fusion), "red" if fusion.failed_check else tone)
    yield from (plain(each, "bold") for each in (time_answer(fusion), splits.first_change(fusion)) if each)
    yield Text()
    yield sides_table(fusion)
    yield from bullets(time_sentences(fusion))
    for warning in steps.warnings_of(fusion, None if in_full else _MOST_UNCOMPILED_LINES):
        yield hanging(Text("!", "yellow"), plain(warning))
    yield Text()
    repeats = Repeats()
    if ranked:
        yield Text.assemble(plain(f"{splits.TITLE}. ", "bold"), plain(splits.tally(ranked)))
        for rank, split in enumerate(ranked, 1) if in_full else splits.shown_splits(fusion):
            title, facts = splits.split_title(rank, split), splits.split_facts(split)
            yield title_line(title, facts)
            yield grid(repeats.shortened(repeats.without(splits.split_rows(split), "line"), "why", "change"))
        yield Text()
    if in_full:
        for step in compiled.steps:
            yield from _step(step, compiled, ranked or ())
        yield from notes_on_hazards((short_name(each.demangled), each) for each in compiled.kernels)
    else:
        left_out = listed(
            filter(None, (splits.the_rest(fusion), f"all {count(len(compiled.steps), 'step')}"))
        )
        hint = f"--steps, or .in_full() in Python, lists {left_out}."
        yield plain(f"{steps.hazard_sentence(compiled)} {hint}".strip())
    yield from (plain(remark, "dim") for remark in steps.closing_remarks(fusion))


def _step(
    step: FusedKernel | ExternCall, compiled: Compiled, ranked: Sequence[RankedSplit]
) -> Iterator[RenderableType]:
    facts = steps.step_facts(step, size(step.bytes_moved), "us")
    yield title_line(f"{step.number}. {step.name}", facts)
    in_detail = len(compiled.steps) <= _MOST_IN_DETAIL
    # The splits above have given their reasons.
    ranks = {each.reason: f"as #{rank}" for rank, each in reversed(list(enumerate(ranked, 1)))}
    yield grid(steps.step_rows(step, compiled, in_detail, ranks))
    if isinstance(step, FusedKernel) and in_detail and len(step.candidates) > 1:
        yield hanging(Text(" "), kernel_sheet(step.candidates))
