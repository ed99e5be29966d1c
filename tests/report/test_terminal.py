"""The terminal opens with the answer, fits its width, and says nothing twice."""

import io
import random
import re
from dataclasses import replace

import pytest
from rich.console import Console

from tests.helpers import REFERENCE, cli_here, reference_run
from tests.page_helpers import Page
from tests.report.test_difference import FAST, SLOW
from xbackend.api.doctor import Diagnosis
from xbackend.api.kernel_results import Analysis
from xbackend.api.results import Inspection
from xbackend.cli.listings import render_findings
from xbackend.model.code.cost import Limiter, PredictedTime
from xbackend.model.code.difference import Change, Comparison, DiffFindings
from xbackend.model.code.kernel import LaunchGroup
from xbackend.model.code.verdict import Grade
from xbackend.model.frontend import CALLABLE
from xbackend.model.runs.key import CellKey
from xbackend.model.runs.record import Outcome, Status, Verification
from xbackend.report.page import render_inspection
from xbackend.report.terminal.cell import render_cell
from xbackend.report.terminal.compare import render_comparison
from xbackend.report.terminal.diff import render_diff
from xbackend.report.terminal.run import render_run
from xbackend.report.terminal.sheet import Sheet
from xbackend.report.text import short_places

WIDTHS = pytest.mark.parametrize("width", [80, 120])


def printed(renderables, width=120):
    console = Console(file=io.StringIO(), width=width, highlight=False)
    for each in renderables:
        console.print(each)
    return [line.rstrip() for line in console.file.getvalue().splitlines()]


def cell(name):
    return reference_run().cell(name)


def kernel_of(name):
    return cell(name).as_launched(cell(name).main_artifact)


def analysis(*kernels):
    return Analysis("cubin", kernels).renderables()


@pytest.fixture(scope="module")
def faulty():
    return kernel_of("histogram/cuda/naive,data=uniform")


@pytest.fixture(scope="module")
def clean():
    return kernel_of("dependent_fma/cuda/controlled")


def test_a_kernel_opens_with_its_grade_and_what_to_change(faulty):
    lines = printed(analysis(faulty))
    heads = [
        line.partition(":")[0] for line in lines if line.startswith(("Grade", "Change first", "Details"))
    ]
    assert lines[1].startswith("Grade: transformed") and heads == ["Grade", "Change first", "Details"]
    change = next(n for n, line in enumerate(lines) if line.startswith("Change first: global-atomic at"))
    labels = [line.split()[0] for line in lines[change + 1 :] if line[2] != " "]
    assert labels[:3] == ["why", "remedy", "where"]


def test_several_kernels_open_with_a_tally_and_the_most_urgent(faulty, clean):
    lines = printed(analysis(clean, faulty, replace(faulty, demangled="twin")))
    assert lines[0].startswith(f"Grades: 2 {Grade.TRANSFORMED}, 1 {Grade.STABLE}")
    assert "Hazards in 2 of 3 kernels: global-atomic." in lines[:4]
    text = " ".join(" ".join(lines).split())
    assert text.index("twin") < text.index(clean.demangled)
    assert text.count(faulty.hazards[0].remedy) == text.count(" ".join(faulty.flags)) == 1


@WIDTHS
def test_many_kernels_get_a_row_each_with_the_first_change_above(faulty, clean, width):
    many = [replace(clean, demangled=f"{'long_' * 12}{n}") for n in range(9)]
    lines = printed(analysis(*many, faulty), width)
    rule = next(n for n, line in enumerate(lines) if line.startswith("──"))
    assert any(line.startswith("Change first: global-atomic in") for line in lines[:rule])
    assert lines[rule - 1].split() == ["function", "instr", "regs", "loops", "findings"]
    assert "global-atomic" in " ".join(lines[rule + 1 : rule + 3])
    assert f"In every row: arch {clean.arch}." in lines


def test_a_library_s_hazards_are_counted_but_not_the_first_thing_to_change(faulty):
    lines = printed(analysis(*(replace(faulty, origin="cublas", demangled=f"k{n}") for n in range(9))))
    assert "Hazards in 9 of 9 kernels: global-atomic." in lines and "Change first" not in "".join(lines)


def in_a_script(kernel, name, total_us, weight=None, origin="cuda"):
    hazards = tuple(replace(each, weight=weight, share=None, saves_us=None) for each in kernel.hazards[:1])
    launches = (LaunchGroup(10, total_us, total_us / 10, grid=(8,), block=(128,)),)
    return replace(kernel, demangled=name, origin=origin, hazards=hazards, launches=launches, predicted=None)


def words_of(renderables):
    return " ".join(" ".join(printed(renderables)).split())


def changes_in(text):
    return re.findall(r"(?:Change first|Then): [\w-]+ in (\w+) .*?That is about ([\d.]+)% of (.*?)\.", text)


def test_a_script_s_first_change_is_the_one_worth_most_to_all_of_it(faulty):
    times = {"tiny": (1.5, 0.9), "middle": (98.5, 0.8), "large": (900, 0.2)}
    found = Inspection(tuple(in_a_script(faulty, name, *each) for name, each in times.items()))
    text, whole = words_of(found.renderables()), "all the kernels' time"
    assert changes_in(text) == [("large", "18", whole), ("middle", "7.9", whole)]
    assert f"Minor: global-atomic in tiny: under 2% of {whole}." in text
    assert "Change first: global-atomic in large" in str(Page(render_inspection(found)).payloads)


def test_a_script_with_nothing_worth_a_change_is_told_so(faulty):
    own, library = in_a_script(faulty, "tiny", 1.5, 0.9), in_a_script(faulty, "gemm", 998.5, 0.5, "cuBLAS")
    text = words_of(Inspection((library, own)).renderables())
    assert "No hazard found in your own kernels is worth 2% of all the kernels' time." in text
    assert "Change first" not in text and own.hazards[0].remedy not in text
    assert "Nothing to change in these kernels" in words_of(Inspection((library,)).renderables())
    # Picked alone, it gets its remedy.
    assert "Change first: global-atomic in tiny" in words_of(Inspection((own,)).renderables())


def test_a_function_s_kernels_count_by_their_launches(faulty):
    def launched(name, time_us, *groups):
        time = PredictedTime(gpu="H100", calibrated=True, time_us=time_us, error=0.2, limiter=Limiter.DRAM)
        hazard = replace(faulty.hazards[0], share=0.5, saves_us=time_us / 2, why_unpriced="")
        launches = tuple(LaunchGroup(n, None, None, grid=(blocks,), block=(128,)) for n, blocks in groups)
        return replace(faulty, demangled=name, hazards=(hazard,), launches=launches, predicted=time)

    kernels = launched("once", 100, (1, 64)), launched("often", 10, (30, 64), (40, 16))
    whole = "all the kernels' time"
    text = words_of(Inspection(kernels).renderables())
    assert changes_in(text) == [("often", "40", whole), ("once", "10", whole)]
    untimed = replace(kernels[0], demangled="untimed", hazards=(), predicted=None)
    text = words_of(Inspection((*kernels, untimed)).renderables())
    assert changes_in(text)[0] == ("often", "40", "the time that is known")


def test_a_rival_s_small_kernel_is_not_the_first_thing_to_change():
    record = cell("histogram/cuda/naive,data=uniform")
    own = record.main_launch

    def with_another(factor):
        other = replace(own, name="other", code_sha256="other", time_us=factor * own.time_us)
        return words_of(render_comparison([replace(record, launches=(own, other))]))

    assert "Change first: global-atomic" in with_another(1)
    assert "Change first" not in with_another(100)


def test_an_everyday_idiom_is_named_only_where_it_was_meant():
    kernels = (each for record in reference_run().records for each in record.artifacts if each.verdict)
    kernel = next(
        each
        for each in kernels
        if "LOP3" not in each.verdict.intent
        and any(use.sass == "LOP3.LUT" for use in each.shape.idioms)
        and not (each.ptx_shape and each.ptx_shape.idioms)
    )
    assert "truth table" not in "".join(printed(analysis(kernel)))
    meant = replace(kernel, verdict=replace(kernel.verdict, intent="LOP3:1x8"))
    assert "truth table" in "".join(printed(analysis(meant)))


def test_a_cell_opens_with_its_check_its_time_and_its_grade():
    record = cell("dependent_fma/cuda/expression")
    _, right, time, grade, *_ = printed(render_cell(record))
    assert right == "Its result passed the checks on the GPU."
    assert time.startswith(f"{record.timing.median_us:.1f} us on the {record.device.name}")
    assert grade.startswith("Grade: transformed")


def test_a_sheet_drops_empty_columns_and_states_constants_once():
    rows = [("a", "", 4, 7, 1), ("b", "", 4, 7, 2)]
    sheet = Sheet(("name", "empty", "warps", "kept", "time"), rows, shared=("warps", "time"))
    head, _, *_, note = printed([sheet])
    assert (head.split(), note) == (["name", "kept", "time"], "In every row: warps 4.")
    assert str(sheet.table().caption) == note
    assert Sheet(("name", "warps"), [("a", 4)], shared=["warps"]).table().caption is None


@pytest.mark.parametrize("seed", range(20))
def test_a_sheet_keeps_its_numbers_whole_and_names_what_it_leaves_out(seed):
    draw = random.Random(seed)
    names = [f"column_{n}" for n in range(draw.randint(2, 14))]
    rows = [("some long words " * draw.randint(1, 5), *(draw.randint(1, 10**9) for _ in names)) for _ in "ab"]
    text = " ".join(
        printed([Sheet(("name", *names), rows, names, optional=names[1:])], draw.randint(40, 120))
    )
    table, _, left_out = text.partition("Left out for room:")
    for position, name in enumerate(names, 1):
        is_shown = all(str(row[position]) in table.split() for row in rows)
        assert is_shown != (name in re.findall(r"\w+", left_out))


@WIDTHS
def test_candidates_show_the_settings_that_vary_and_open_with_the_best(clean, width):
    def candidate(m, n, warps, time_us):
        config = {"BLOCK_M": m, "BLOCK_N": n, "GROUP": 8, "num_warps": warps, "num_ctas": 1}
        return replace(clean, config=config, verdict=None, predicted=replace(FAST, time_us=time_us))

    kernels = (candidate(128, 256, 8, 10), candidate(64, 256, 4, 20), candidate(64, 32, 2, 40))
    lines = printed(Inspection(kernels).renderables(), width)
    assert lines[2] == "Predicted fastest: BLOCK_M=128 BLOCK_N=256 num_warps=8." and lines[3][:5] == "~10.0"
    assert ["64", "32", "2", "~40.0", "~4.0x"] in [line.split()[:5] for line in lines]
    unranked = printed(
        Inspection(tuple(replace(each, predicted=None) for each in kernels)).renderables(), width
    )
    for text in map(" ".join, (lines, unranked)):
        assert text.count("GROUP") == text.count("num_ctas") == 1 and "GROUP=8 num_ctas=1" in text


@pytest.fixture(scope="module")
def some_probes():
    return [each for each in reference_run().records if each.key.probe in ("dependent_fma", "softmax")]


@WIDTHS
def test_a_run_opens_with_its_tally_its_failures_and_each_probe_s_result(some_probes, width):
    broken = [replace(each, status=Status.CRASHED, cause="it broke", timing=None) for each in some_probes[:3]]
    lines = printed(render_run([*broken, *some_probes[3:]]), width)
    assert lines[0].startswith(f"{len(some_probes)} cells: ") and lines[0].endswith(" 3 failed.")
    assert (
        lines[1].startswith("crashed dependent_fma/")
        and " ".join(" ".join(lines).split()).count("it broke") == 1
    )
    results = [line for line in lines[: lines.index("")] if line.startswith(("dependent_fma ", "softmax "))]
    assert len(results) == 2 and all(" us" in line for line in results)
    # No figure is split from its rank, as wrapping the backends side by side would do.
    record = cell("softmax/numba/naive,dtype=float32,columns=1000")
    assert any(re.search(rf"numba .* {record.timing.median_us:.1f} .*\dx", line) for line in lines)


@pytest.mark.exhaustive
def test_one_probe_gets_the_remarks_that_a_whole_run_leaves_out(some_probes):
    whole = printed(render_run(some_probes))
    alone = cli_here("show", REFERENCE, "--probe", "softmax").stdout
    assert any("lesser remarks" in line for line in whole) and "lesser remarks" not in alone
    assert "dependent_fma" not in alone and " ".join(alone.split()).count("do not say why") == 1
    refused = cli_here("show", REFERENCE, "--probe", "softmux")
    assert refused.returncode == 2 and "softmax" in refused.stderr


def callable_row(label, predicted=None, **fields):
    simulated = Verification(Outcome.VERIFIED)
    record = replace(cell("dependent_fma/cuda/asm"), key=CellKey("compare", CALLABLE, label, "sm_90"))
    nothing = dict.fromkeys(("timing", "warm_timing", "check", "device"))
    return replace(record, **{**nothing, "predicted": predicted, "simulated": simulated, **fields})


def test_a_comparison_opens_in_its_user_s_words():
    right, time, *rest = printed(render_run([callable_row("mine", FAST)]))
    assert right == "mine is right." and time.startswith(f"~{FAST.time_us:.0f} us ±15% predicted on the")
    wrong = {"status": Status.WRONG_RESULT, "failed_check": "values", "cause": "it is off (in the simulator)"}
    unchecked = Verification(Outcome.NOT_SIMULATED, "it is too large")
    rivals = [callable_row("a", FAST), callable_row("b", SLOW), callable_row("c", **wrong)]
    lines = printed(render_run([*rivals, callable_row("d", FAST, simulated=unchecked)]))
    assert lines[:3] == [
        "c is wrong (values): it is off.",
        "d was not checked: it is too large.",
        "a and b are right.",
    ]
    assert lines[3].startswith("Predicted fastest: a, at ~") and "cell" not in "".join([*rest, *lines])


def test_a_slower_callable_is_held_against_a_winner_whose_counts_say_why():
    estimate = replace(SLOW, time_us=FAST.time_us - 1)
    rivals = [callable_row("mine", SLOW), callable_row("torch", estimate), callable_row("four", FAST)]
    text = " ".join(printed(render_run(rivals)))
    assert "Against four, mine is" in text and "says why" not in text


def test_a_diff_opens_with_its_regressions_and_gives_a_shared_change_once():
    shared, worse = Change("cache hints", "CONSTANT", "plain"), Change("spills", "0", "8", regression=True)
    pairs = [
        Comparison(name, name, changes)
        for name, changes in zip("abc", [(shared,), (shared,), (shared, worse)], strict=True)
    ]
    lines = printed(render_diff(DiffFindings(tuple(pairs))))
    assert lines[:2] == ["0 the same, 3 different, 1 regression.", "Worse in B: spills."]
    assert lines.index("c") < lines.index("a") and "".join(lines).count("CONSTANT") == 1


def test_the_doctor_opens_with_what_works_or_with_the_problems():
    fine = [Diagnosis("gpu", "absent", "no driver"), Diagnosis("triton", "ok", "compiles")]
    assert printed(render_findings(fine))[0].startswith("No problems. Kernels in triton can be simulated")
    first, second, *_ = printed(render_findings([*fine, Diagnosis("nvcc", "problem", "not found")]))
    assert (first, second.split()[:2]) == ("1 problem: nvcc.", ["problem", "nvcc"])


def test_a_file_is_named_once_for_its_run_of_lines():
    assert list(short_places(["a.cu:1", "a.cu:9", "b.cu:2", "0x10", "0x20"])) == [
        "a.cu:1",
        ":9",
        "b.cu:2",
        "0x10",
        "0x20",
    ]


def test_a_script_says_how_much_of_its_time_is_in_its_own_kernels():
    kernel = reference_run().cell("gelu/triton/naive,dtype=float32").main_artifact

    def launched(origin, total_us):
        group = LaunchGroup(grid=(1, 1, 1), block=(32, 1, 1), count=1, total_us=total_us, median_us=total_us)
        return replace(kernel, origin=origin, demangled=origin, launches=(group,))

    found = Inspection((launched("cuBLAS", 980.0), launched("triton", 20.0)))
    said = "1,000 us on the GPU. Your own kernels take 2% of that"
    assert said in " ".join(str(found).split())
    assert said in str(Page(render_inspection(found)).blocks("", "paragraph"))
