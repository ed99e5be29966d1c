"""The frontends side by side: the figures, their wording, and what real builds record of their effort."""

from dataclasses import replace

import pytest

import xbackend
from tests.helpers import FRONTENDS, reference_run
from xbackend.model.code.cost import Limiter, PredictedTime
from xbackend.model.runs.key import CellKey
from xbackend.model.runs.ranking import summarise
from xbackend.model.runs.record import Effort, Status
from xbackend.report.markdown.runs import render_markdown
from xbackend.report.runs.answer import answer, answer_legend, answer_rows
from xbackend.report.runs.side_by_side import side_by_side
from xbackend.report.runs.stored import StoredRun

CHANGED, KEPT = (reference_run().cell(f"gelu/cuda/{each},dtype=float32") for each in ("naive", "tuned"))


def cell(name, time_us, lines=10, ptx=(), size=1, compile_s=1.0, is_first=False, **changes):
    backend, variant = name.split("/")
    record = replace(
        CHANGED if variant == "first" else KEPT,
        key=CellKey("op", backend, variant, "sm_90", {"size": size}),
        order=["first", "second", "third"].index(variant),
        timing=time_us and summarise([time_us] * 5, "cupti", "cold"),
        predicted=None,
        host_us=time_us and 20,
        effort=Effort(lines, ptx, compile_s, is_first),
    )
    return replace(record, **changes)


RECORDS = [
    cell("cuda/first", 300, 20, compile_s=9, is_first=True),
    cell("cuda/first", 600, 20, size=2, compile_s=2),
    cell("cuda/second", 100, 90, ("ex2",)),
    cell("cuda/second", 260, 90, ("ex2",), size=2),
    cell("cuda/third", 200, 120, ("mapa",), size=2),
    *(cell("triton/first", 150 * size, 8, size=size, is_first=True) for size in (1, 2)),
    *(cell("triton/second", time_us, 30, size=size) for size, time_us in ((1, 100.5), (2, 250))),
    cell("triton/third", 1, size=2, status=Status.WRONG_RESULT),
    *(cell("library/first", 400, 2, size=size) for size in (1, 2)),
    cell("library/second", 50, ranked=False),
]


def rows_of(records):
    (found,) = side_by_side(records)
    return {label: entries for label, *entries in answer_rows(found)}


def test_the_plain_and_the_fastest_form_of_each_backend():
    assert rows_of(RECORDS) == {
        "form": ["first → second, third", "first → second", "first"],
        "time, us: size=1": ["300.0 → 100.0", "150.0 → 100.5", "400.0"],
        "time, us: size=2": ["600.0 → 200.0", "300.0 → 250.0", "400.0"],
        "tuned, against the fastest": ["best", "1.00x to 1.25x", "2.00x to 4.00x"],
        "shape kept": ["no → yes", "no → yes", "no"],
        "lines of source": ["20 → 120", "8 → 30", "2"],
        "inline PTX": ["none → ex2, mapa", "none", "none"],
        "compile, s": ["2.0 → 1.0", "1.0* → 1.0", ""],
        "host, us a call": ["20.0"] * 3,
    }


def test_the_answer_weighs_speed_against_length():
    assert answer(*side_by_side(RECORDS)) == [
        "When tuned, cuda is fastest or tied in every case.",
        "It takes 120 lines and inline PTX for ex2 and mapa.",
        "The shortest tuned form is triton's: it has 30 lines and no inline PTX, and takes 1.00x to 1.25x "
        "the time of the fastest.",
        "With no kernel to write, library takes 2.00x to 4.00x the time of the fastest.",
    ]
    short = [each for each in RECORDS if each.key.parameters["size"] == 1]
    assert answer(*side_by_side(short))[:2] == [
        "When tuned, cuda and triton are fastest or tied.",
        "Of those, triton is the shortest, at 30 lines and no inline PTX.",
    ]
    beaten = answer(*side_by_side([*short, cell("inductor/first", 50)]))
    assert beaten[0].startswith("No frontend is fastest. The closest is cuda, which takes 2.00x")


def test_a_frontend_that_lacks_a_case_does_not_lead():
    assert answer(*side_by_side([*RECORDS, cell("numba/second", 100, lines=99)]))[0].startswith(
        "When tuned, cuda is"
    )


def test_predictions_are_marked_and_never_meet_a_measurement():
    def predicted(name, time_us):
        known = PredictedTime(time_us=time_us, error=0.1, gpu="H100", calibrated=True, limiter=Limiter.DRAM)
        return cell(name, None, predicted=known)

    records = [predicted("cuda/first", 300), predicted("cuda/second", 100), predicted("triton/first", 105)]
    assert rows_of(records)["predicted, us"] == ["~300 → ~100", "~105"]
    assert (
        answer(*side_by_side(records))[0]
        == "When tuned, cuda and triton are predicted to be fastest or to tie."
    )
    assert rows_of([*records, cell("numba/first", 500), cell("library/first", 600)])["time, us"] == [
        "500.0",
        "600.0",
    ]


def test_what_is_not_known_is_left_out():
    old = [replace(each, effort=None, timing=None, host_us=None) for each in RECORDS]
    assert list(rows_of(old)) == ["form", "shape kept"] and not answer(*side_by_side(old))
    assert answer_legend(*side_by_side(old)).endswith("the tuned form the last.")
    assert not side_by_side([each for each in RECORDS if each.key.backend == "cuda"])


def test_the_report_answers_before_its_table_of_cells():
    text = render_markdown([StoredRun("run", tuple(RECORDS), lambda name: None)])
    assert (
        text.index("When tuned, cuda is")
        < text.index("| lines of source | 20 → 120 |")
        < text.index("| variant |")
    )


@pytest.mark.exhaustive
@pytest.mark.compiles
def test_decide_tells_what_each_frontend_took(tmp_path):
    arguments = {
        "archs": "sm_90",
        "settings": {"fast_math": False},
        "gpu": False,
        "simulate": False,
        "jobs": 1,
    }
    decision = xbackend.decide(
        "histogram", backends=FRONTENDS, variants="naive,per_warp", out=tmp_path, **arguments
    )
    cuda, triton, numba = decision.side_by_side[0].sides
    # The file holds other kernels, whose lines are in the same PTX.
    assert (cuda.plain.source_lines, triton.plain.source_lines, numba.plain.source_lines) == (5, 5, 5)
    assert (cuda.tuned.inline_ptx, triton.plain.inline_ptx, numba.tuned.inline_ptx) == ((), (), ())
    assert "red" in triton.tuned.inline_ptx and cuda.plain.compile_s > 0
    assert str(decision).index("lines of source") < str(decision).index("transform risk")
    assert decision.forms[1].instructions_to_read == decision.run.records[1].main_artifact.shape.instructions
    assert xbackend.load(tmp_path).source_lines.min() == 5
