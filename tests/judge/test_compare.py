"""The parts of `compare` that need no GPU: the checks, the copies, and the way to a worker."""

import runpy
import subprocess
import sys
import textwrap
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import xbackend
from tests.helpers import environment, reference_run
from tests.judging import TIMED_CALLS, judged
from tests.page_helpers import Page
from xbackend.errors import WrongResult
from xbackend.judge.observer import Observer
from xbackend.judge.tensors import Copy, as_tensors, describe, tensors_in, without_data
from xbackend.model.frontend import CALLABLE
from xbackend.model.runs.key import CellKey, select_cell
from xbackend.model.runs.record import Status
from xbackend.pipeline.callable_source import keep_definitions
from xbackend.pipeline.store import Store

X = torch.linspace(-3, 3, 1000)


def checked(function, reference, inputs=(X,), **options):
    """The work and the Check of one callable. A wrong one raises."""
    outcomes, work = judged({"mine": function}, inputs, reference, **options)
    if isinstance(outcomes["mine"], WrongResult):
        raise outcomes["mine"]
    return work, outcomes["mine"]


def writes_to(x, out):
    out.copy_(2 * x)


def gradient_of_squares(x):
    (x * x).sum().backward()
    return x.grad


@pytest.mark.parametrize(
    ("function", "reference", "inputs"),
    [
        (torch.sin, lambda x: x.double().sin(), (X,)),
        (torch.sin, X.sin(), (X,)),
        (lambda x: x.sin().numpy(), torch.sin, (X,)),
        (lambda x: x.sin_(), torch.sin, (X,)),
        (lambda x: (x.sin_(), None)[1], lambda x: x.sin_(), (X,)),
        (writes_to, lambda x, out: 2 * x, (X, torch.zeros(1000))),
        (lambda x: {"a": x.max(), "b": (x.argmax(), 2.5)}, lambda x: (3.0, 999, 2.5), (X,)),
        (torch.log, torch.log, (X,)),
        (torch.fft.fft, lambda x: torch.fft.fft(x.double()), (X,)),
        (torch.sin, lambda x: x.double().sin(), (X.bfloat16(),)),
        (torch.sin, torch.sin, (X[:0],)),
        (lambda x: {"b": 2 * x, "a": x + 1}, lambda x: {"a": x + 1, "b": 2 * x}, (X,)),
        (gradient_of_squares, gradient_of_squares, (X.clone().requires_grad_(),)),
        (lambda box: SimpleNamespace(y=box.x.mul_(2)), 2 * X, (SimpleNamespace(x=X),)),
        (torch.mv, torch.mv, (torch.eye(1000).to_sparse(), X)),
        (
            lambda x, out, spare: (spare.fill_(1), writes_to(x, out))[1],
            lambda x, out, _: writes_to(x, out),
            (X, X * 0, X * 0),
        ),
        (torch.sin, None, (X,)),
    ],
)
def test_right_results_pass_and_the_inputs_stay(function, reference, inputs):
    before = [each.to_dense().clone() for each in tensors_in(inputs)]
    check = checked(function, reference, inputs)[1]
    assert check.relative_l2_error < 0.01
    assert all(map(torch.equal, (each.to_dense() for each in tensors_in(inputs)), before))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: 1.001 * x.softmax(0), "elements are wrong"),
        (lambda x: x.softmax(0).half().float(), "elements are wrong"),
        (lambda x: x.softmax(0).index_fill(0, torch.tensor(7), torch.nan), r"result\[7\] is nan"),
        (torch.zeros_like, "all zero"),
        (lambda x: x.softmax(0)[None], r"shape \(1, 1000\)"),
        (lambda x: (x.softmax(0), x), "2 result"),
        (lambda x: None, "changed no input"),
    ],
)
def test_wrong_results_fail_even_where_values_are_small(function, cause):
    with pytest.raises(WrongResult, match=cause):
        checked(function, lambda x: x.double().softmax(0))


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (lambda x: (0 * x).masked_fill(x < 2, -1e9), lambda x: (2 * x).masked_fill(x < 2, -1e9)),
        (lambda x: (8 * x).exp() * (x > 0), lambda x: (8 * x).exp()),
        (lambda x: {"b": x + 1, "a": 2 * x}, lambda x: {"a": x + 1, "b": 2 * x}),
        (lambda x: {"c": x}, lambda x: {"a": x}),
    ],
)
def test_neither_huge_values_nor_the_order_of_keys_hide_a_wrong_result(function, reference):
    with pytest.raises(WrongResult):
        checked(function, reference)


def test_what_a_function_names_is_copied_and_counted():
    weight, layer = torch.ones(1000), torch.nn.Linear(1000, 10, bias=False)
    layer.extra = [{"shift": torch.ones(10)}]

    def helper(x, scale=weight):
        return layer(x * scale.mul_(1.5)) + layer.extra[0]["shift"] + X[:10]

    work = checked(partial(lambda x: helper(x)), lambda x: helper(x))[0]
    assert bool((weight == 1).all()) and work.bytes_moved == 4 * (1000 + 1000 + 10_000 + 10 + 10)
    assert without_data(lambda x: helper(x), "meta")(X.to("meta")).is_meta


def test_the_tolerance_can_be_set():
    assert checked(lambda x: 1.001 * x, X, rtol=0.002)[1].max_abs_error == pytest.approx(0.003, rel=0.01)
    with pytest.raises(WrongResult, match="rtol=0"):
        checked(lambda x: x + 1e-6, X, atol=0, rtol=0)


def test_each_timed_call_of_an_in_place_kernel_sees_the_original_input():
    seen = []
    checked(lambda x: (seen.append(float(x[0])), x.mul_(2))[1], 2 * X)
    assert seen.count(-3.0) > TIMED_CALLS and -6.0 not in seen


def test_bytes_count_each_input_and_result_once():
    assert checked(torch.sin, lambda x: x.double().sin())[0].bytes_moved == 8000
    assert checked(writes_to, writes_to, (X, torch.zeros(1000)))[0].bytes_moved == 8000
    assert checked(torch.add, torch.add, (X, X.flip(0) + 1))[0].bytes_moved == 12000


def test_a_bad_reference_is_the_users_error():
    def reference(x):
        return x @ x[:3]

    with pytest.raises(
        xbackend.UserCodeError, match=r"test_compare.py:\d+: RuntimeError.*\n +return x @ x\[:3\]"
    ):
        checked(torch.sin, reference, observer=Observer("cpu", None))
    with pytest.raises(xbackend.UsageError, match="all NaN"):
        checked(torch.sin, lambda x: x * torch.nan)


@given(st.integers(0, 5), st.integers(1, 3), st.booleans(), st.sampled_from([torch.float16, torch.int64]))
def test_copies_keep_layout_alignment_and_sharing(offset, step, transposed, dtype):
    base = torch.arange(96).to(dtype).view(8, 12)
    view = (base.t() if transposed else base)[offset:, ::step]
    copy = Copy({"view": view, "rest": [base, 3]}, "cpu")
    ours, (whole, number) = copy.value.values()
    for each in (ours, without_data(view, "meta")):
        assert (each.shape, each.stride(), each.storage_offset()) == (
            view.shape,
            view.stride(),
            view.storage_offset(),
        )
    assert torch.equal(ours, view) and number == 3 and not copy.changed()
    ours.fill_(-1)
    assert (whole == -1).sum() == view.numel() and (base >= 0).all()
    copy.restore(copy.changed())
    assert torch.equal(whole, base)


def test_a_copied_module_keeps_tied_weights():
    module = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4))
    module[1].weight = module[0].weight
    ours = Copy(module.forward, "cpu").value.__self__
    assert ours[0].weight is ours[1].weight is not module[0].weight
    assert torch.equal(ours(X[:4]), module(X[:4]))


def test_a_run_keeps_a_callable_and_its_kernels_and_no_more_of_the_script(tmp_path):
    lines = [
        "def kernel():",
        "    return 1",
        "KEY = 'secret'",
        "def unused(): pass",
        "mine = lambda: kernel()",
    ]
    (script := tmp_path / "train.py").write_text("\n".join(lines))
    artifact = SimpleNamespace(quoted_lines={"train.py:2": "return 1", "other.py:4": "pass"})
    (name,) = keep_definitions(
        runpy.run_path(str(script))["mine"], [artifact], store := Store.create(tmp_path / "run")
    )
    assert (store.root / name).read_text().splitlines() == [*lines[:2], "", "", lines[4]]


def test_every_view_names_the_failed_check_and_the_notes(tmp_path):
    timed = reference_run().cell("gelu/cuda/tuned,dtype=float32")
    check = replace(timed.check, remarks=("it proves [little]",), extremes={"larger": False, "shifted": True})
    rows = {
        "noted": replace(timed, check=check, host_us=1e4),
        "quick": replace(timed, ranked=False, failed_check="roof", cause="too soon"),
        "kept": replace(timed, status=Status.WRONG_RESULT, failed_check="stale", cause="old", timing=None),
    }
    store = Store.create(tmp_path / "run")
    for label, record in rows.items():
        key = CellKey("compare", CALLABLE, label, "sm_90")
        store.save(replace(record, key=key, artifacts=(), sources=()))
    run = xbackend.open_run(store.root)
    signs = (
        "wrong_result (stale)",
        "it proves [little]",
        "wrong on larger",
        "no rank: too soon",
        "mostly host",
    )
    xbackend.write_report(store.root, markdown=tmp_path / "r.md", html=tmp_path / "r.html")
    page = Page((tmp_path / "r.html").read_text())
    for text in (str(run), (tmp_path / "r.md").read_text().replace("\\", ""), str(page.payloads)):
        assert [sign for sign in signs if sign not in " ".join(text.split())] == []
    frame = xbackend.load(run).set_index("variant")
    assert (frame.failed_check["kept"], frame.right_on_larger["noted"]) == ("stale", False)
    assert list(frame.relative_time.dropna().index) == ["noted"]


def test_inputs_are_described():
    assert describe(as_tensors((numpy.zeros((2, 3), "float16"), 0.5, "text"))) == "float16:2x3 0.5 str"
    with pytest.raises(xbackend.UsageError, match="meta tensor"):
        describe((X.to("meta"),))


@given(st.lists(st.text(min_size=1), min_size=1, max_size=4, unique=True))
def test_any_label_names_its_cell_and_a_safe_file(labels):
    keys = [CellKey("compare", CALLABLE, label, "sm_90") for label in labels]
    assert [select_cell(label, keys) for label in labels] == keys
    assert len({key.slug for key in keys}) == len(keys)
    assert all(key.slug.replace("-", "_").isidentifier() and len(key.slug.encode()) < 200 for key in keys)


@pytest.mark.parametrize(
    ("arguments", "keywords", "cause"),
    [
        (([torch.sin],), {}, "by label"),
        (({"a": 3},), {}, "each value callable"),
        (({"mine": torch.sin},), {"reference": "mien"}, "did you mean mine"),
        (({"a": torch.sin},), {"atol": -1}, "at least 0"),
        (({"a": torch.sin},), {"name": "../x"}, "identifier"),
    ],
)
def test_bad_usage(arguments, keywords, cause):
    with pytest.raises(xbackend.UsageError, match=cause):
        xbackend.compare(*arguments, **keywords)


@pytest.mark.process
@pytest.mark.compiles
def test_kernels_from_a_notebook_and_settings_reach_a_worker(tmp_path):
    cell = """
        import threading, torch, triton, triton.language as tl
        from tests import user_kernels
        SCALE = tl.constexpr(3)
        @triton.jit
        def scale(x, BLOCK: triton.language.constexpr):
            i = tl.arange(0, BLOCK)
            tl.store(x + i, SCALE * user_kernels.twice(tl.load(x + i)))
        things = [scale, user_kernels.tuned_double, user_kernels.sigmoid, torch.compile(abs, dynamic=True)]
        things.append(torch.compile(lambda x: x, mode="max-autotune"))
        things.append(torch.compile(torch.nn.ReLU(), fullgraph=True))
    """
    common = f"""
        import contextlib, linecache, pathlib, torch, xbackend
        from xbackend.frontends.inductor import private
        from xbackend.workers import parcel
        path, x = pathlib.Path({str(tmp_path / "parcel")!r}), torch.empty(4096)
        def report(things):
            for kernel, args in zip(things, [(x, 128), (x, x, 4096), (x, x)]):
                built = xbackend.inspect(kernel, *args).kernels
                print([(each.code_sha256, each.quoted_lines) for each in built])
            print([private.compile_options(each) for each in things[4:]])
            print(torch.get_float32_matmul_precision(), torch.is_grad_enabled(), private.changed_settings())
    """
    sender = f"""
        cell = {textwrap.dedent(cell)!r}
        linecache.cache["<cell 1>"] = (len(cell), None, cell.splitlines(True), "<cell 1>")
        exec(compile(cell, "<cell 1>", "exec"))
        torch.set_float32_matmul_precision("high")
        private.get("dynamo_config").capture_scalar_outputs = True
        with torch.no_grad():
            parcel.pack(things, path)
            report(things)
    """
    receiver = """
        with contextlib.ExitStack() as stack:
            report(parcel.unpack(path, stack))
    """
    sent, received = (
        subprocess.run(
            [sys.executable, "-c", textwrap.dedent(common) + textwrap.dedent(part)],
            capture_output=True,
            text=True,
            env=environment(),
        )
        for part in (sender, receiver)
    )
    assert (sent.returncode, received.returncode) == (0, 0), sent.stderr + received.stderr
    assert sent.stdout == received.stdout
    assert all(
        sign in sent.stdout for sign in ("SCALE * user", "max_autotune", "high False", "capture_scalar")
    )
