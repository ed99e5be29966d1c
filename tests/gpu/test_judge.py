"""The judge with real kernels, streams and threads. tests/judge has the cases that need none."""

import itertools
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest
import torch
import triton
import triton.language as tl
from torch.nn import functional

import xbackend
from tests.helpers import environment
from tests.judge_cases import cheats, exact_softmax, honest, softmax
from xbackend.measure.own_kernels import keep_busy

pytestmark = pytest.mark.gpu
ROWS, N = 8192, 1000


@triton.jit
def softmax_kernel(x, y, n, beyond, BLOCK: tl.constexpr, STABLE: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * n + column, mask=column < n, other=-float("inf")).to(tl.float32)
    powers = tl.exp(values - tl.max(values) if STABLE else values)
    last = n + tl.where(row == tl.num_programs(0) - 1, beyond, 0)
    tl.store(y + row * n + column, powers / tl.sum(powers), mask=column < last)


tuned_kernel = triton.autotune([triton.Config({}, num_warps=warps) for warps in (2, 4)], ["n"])(
    softmax_kernel
)


def by_triton(x, *_, y=None, beyond=0, stable=True, kernel=softmax_kernel):
    y = torch.empty_like(x) if y is None else y
    kernel[(len(x),)](x, y, x.shape[1], beyond, BLOCK=1024, STABLE=stable)
    return y


def on_a_side_stream(joined, follows=True):
    def call(x, *_):
        side, main, y = torch.cuda.Stream(), torch.cuda.current_stream(), torch.empty_like(x)
        if follows:
            side.wait_stream(main)
        with torch.cuda.stream(side):
            by_triton(x, y=y)
        if joined:
            main.wait_stream(side)
        return y

    return call


def in_a_thread(joined):
    def call(x, *_):
        y = torch.empty_like(x)
        thread = threading.Thread(target=lambda: (time.sleep(0.001), by_triton(x, y=y)))
        thread.start()
        if joined:
            thread.join()
        return y

    return call


def from_a_graph(copies_its_input):
    state = []

    def call(x, *_):
        if not state:
            static, graph = x.clone() if copies_its_input else x, torch.cuda.CUDAGraph()
            by_triton(static)
            with torch.cuda.graph(graph):
                state.extend([static, graph, by_triton(static)])
        if copies_its_input:
            state[0].copy_(x)
        state[1].replay()
        return state[2]

    return call


def by_label(run, field):
    return {record.key.variant: getattr(record, field) for record in run.records}


def test_each_cheat_is_named_in_its_row_and_none_is_ranked(tmp_path):
    cases = cheats() | {
        "overrun": (lambda x, _: by_triton(x, beyond=8), {"bounds"}),
        "compiled overrun": (torch.compile(lambda x, _: by_triton(x, beyond=8)), {"bounds"}),
        "side stream": (on_a_side_stream(joined=False), {"complete"}),
        "free side stream": (on_a_side_stream(joined=False, follows=False), {"complete"}),
        "graph of one address": (from_a_graph(copies_its_input=False), {"stale"}),
        "thread": (in_a_thread(joined=False), {"values", "complete", "repeat"}),
    }
    rivals = {"honest": by_triton} | {label: case[0] for label, case in cases.items()}
    inputs = [torch.randn(ROWS, N), torch.rand(8).bfloat16()]
    run = xbackend.compare(rivals, inputs, reference=softmax, out=tmp_path)
    checks = by_label(run, "failed_check")
    assert [label for label, case in cases.items() if checks[label] not in case[1]] == [], str(run)
    assert [record.key.variant for record in run.records if record.timing] == ["honest"]
    assert list(xbackend.load(tmp_path).failed_check.fillna("")) == list(checks.values())


NEIGHBOUR = """
import torch
from xbackend.measure.own_kernels import keep_busy
keep_busy(0)
print(flush=True)
while True:
    keep_busy(1_000_000)
    torch.cuda.synchronize()
"""


@pytest.fixture
def shared_gpu():
    line = [sys.executable, "-c", NEIGHBOUR]
    with ExitStack() as stack:
        others = [subprocess.Popen(line, env=environment(), stdout=subprocess.PIPE) for _ in range(4)]
        for each in others:
            stack.enter_context(each)
            stack.callback(each.kill)
        assert all(each.stdout.readline() for each in others)
        yield


def test_unawaited_work_is_found_on_a_shared_gpu_and_a_busy_host(shared_gpu, tmp_path):
    def stalled(call):
        return lambda x: (call(x), time.sleep(0.03))[0]

    rivals = {f"loose {number}": on_a_side_stream(joined=False, follows=number % 2) for number in range(8)}
    rivals |= {"loose, stalled": stalled(on_a_side_stream(joined=False))}
    expected = dict.fromkeys(rivals, "complete") | {"joined": ""}
    rivals |= {"joined": on_a_side_stream(joined=True)}
    run = xbackend.compare(rivals, [torch.randn(ROWS, N)], reference=softmax, out=tmp_path)
    assert by_label(run, "failed_check") == expected, str(run)


def test_honest_softmaxes_pass_and_stay_under_their_roof(tmp_path):
    rivals = {
        "triton": by_triton,
        "unstable": lambda x: by_triton(x, stable=False),
        "autotuned": lambda x: by_triton(x, kernel=tuned_kernel),
        "in place": lambda x: by_triton(x, y=x),
        "torch": softmax,
        "compiled": torch.compile(softmax),
        "reduce-overhead": torch.compile(lambda x: softmax(x), mode="reduce-overhead"),
        "graph": from_a_graph(copies_its_input=True),
        "side stream": on_a_side_stream(joined=True),
        "thread": in_a_thread(joined=True),
        "on the CPU": lambda x: softmax(x.cpu()).cuda(),
    }
    run = xbackend.compare(rivals, [torch.randn(ROWS, N)], reference=exact_softmax, out=tmp_path)
    assert not run.failed and all(by_label(run, "ranked").values()), str(run)
    assert 0.7 < xbackend.load(tmp_path).roofline_share.max() <= 1.02, str(run)
    checks = by_label(run, "check")
    assert [label for label, check in checks.items() if check.extremes != checks["torch"].extremes] == [
        "unstable"
    ]
    assert checks["torch"].extremes == {"larger": True, "shifted": True}
    assert not any(check.remarks for check in checks.values())
    assert all("host time" in remarks[0] for remarks in xbackend.load(run).remarks.iloc[-2:])


@pytest.mark.filterwarnings("ignore")
def test_no_honest_callable_fails_on_the_gpu(tmp_path):
    failures = {}
    for number, (label, (function, reference, inputs)) in enumerate(honest().items()):
        run = xbackend.compare(
            {label: function}, inputs, reference=reference, out=tmp_path / str(number), isolate=False
        )
        failures |= {record.key.variant: record.cause for record in run.records if record.cause}
    assert failures == {}


def test_overlapping_streams_count_once(tmp_path):
    def spinning(overlapped):
        def call(x):
            side, main = torch.cuda.Stream(), torch.cuda.current_stream()
            # Long enough for the second launch to arrive, whatever else the host is doing.
            with torch.cuda.stream(side if overlapped else main):
                keep_busy(2_000_000)
            keep_busy(2_000_000 if overlapped else 1_000_000)
            main.wait_stream(side)
            return x + 1

        return call

    run = xbackend.compare(
        {"overlapped": spinning(True), "serial": spinning(False)}, [torch.randn(9)], out=tmp_path
    )
    overlapped = run.cell("overlapped")
    # Other tests' turns on the GPU lengthen a spin, so a rival is held against its own launches.
    assert 2000 <= overlapped.timing.median_us < 0.75 * sum(each.time_us for each in overlapped.launches)
    assert run.cell("serial").timing.median_us >= 3000


def test_a_time_that_its_work_rules_out_has_no_rank(tmp_path):
    rivals = {"copy": lambda x: x.T.contiguous(), "view": lambda x: x.T}
    run = xbackend.compare(rivals, [torch.randn(ROWS, N)], out=tmp_path / "a")
    assert by_label(run, "failed_check") == {"copy": "", "view": "roof"} and "launches nothing" in str(run)
    run = xbackend.compare({"exp": torch.exp}, [torch.randn(ROWS, N)], flops=10**13, out=tmp_path / "b")
    assert not run.cell("exp").ranked and "FLOPs" in run.cell("exp").cause
    table, ids = torch.randn(1 << 18, 256), torch.randint(1 << 18, (4096,))
    run = xbackend.compare({"gather": functional.embedding}, [ids, table], out=tmp_path / "c")
    assert run.cell("gather").ranked and xbackend.load(run).roofline_share.max() <= 1


def test_a_fault_on_extreme_inputs_costs_no_row(tmp_path):
    rivals = {"loss": functional.binary_cross_entropy}
    run = xbackend.compare(rivals, [torch.rand(4096), torch.rand(4096)], out=tmp_path)
    assert run.cell("loss").timing and run.cell("loss").check.extremes == {}


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(context, x, is_whole):
        context.is_whole = is_whole
        context.save_for_backward(y := by_triton(x))
        return y

    @staticmethod
    def backward(context, gradient):
        (y,) = context.saved_tensors
        return y * (gradient - context.is_whole * (gradient * y).sum(-1, True)), None


def test_gradients_are_checked_and_timed(tmp_path):
    rivals = {
        "right": lambda x: Softmax.apply(x, True),
        "wrong": lambda x: Softmax.apply(x, False),
        "torch": softmax,
        "compiled": torch.compile(softmax),
    }
    run = xbackend.compare(
        rivals, [torch.randn(ROWS, N)], reference=exact_softmax, backward=True, out=tmp_path
    )
    assert [record.key.variant for record in run.failed] == ["wrong"], str(run)
    assert "gradient of input 1" in run.cell("wrong").cause
    assert any("backward" in launch.name.lower() for launch in run.cell("torch").launches)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_causal_attention_and_its_gradients_pass(dtype, tmp_path):
    def attention(*inputs):
        return functional.scaled_dot_product_attention(*inputs, is_causal=True)

    def late_by_one(q, k, v):
        return torch.cat([attention(q, k, v)[:, :, :-1], attention(q, k, v)[:, :, -2:-1]], 2)

    inputs = [torch.randn(2, 4, 2048, 64).to(dtype) for _ in "qkv"]
    run = xbackend.compare(
        {"flash": attention, "wrong last row": late_by_one},
        inputs,
        reference=lambda *inputs: attention(*(each.double() for each in inputs)),
        backward=True,
        out=tmp_path,
    )
    assert [record.key.variant for record in run.failed] == ["wrong last row"], str(run)


def products():
    """Each is a callable, its inputs and the roof that it is held against."""
    n = 4096
    a, b, one = torch.randn(n, n), torch.randn(n, n), torch.ones(())
    yield torch.mm, [a, b], "FP32"
    yield torch.mm, [a.double(), b.double()], "FP64 tensor-core"
    yield torch.mm, [a.bfloat16(), b.bfloat16()], "tensor-core"
    yield lambda a, b: torch.mm(a, b, out_dtype=torch.float32), [a.half(), b.half()], "tensor-core"
    yield torch._int_mm, [(a * 9).char(), (b * 9).char().T], "8-bit tensor-core"
    eights = [each.to(torch.float8_e4m3fn) for each in (a, b.T)]
    yield (
        lambda a, b, s: torch._scaled_mm(a, b, s, s, out_dtype=torch.bfloat16),
        [*eights, one],
        "8-bit tensor-core",
    )


@pytest.mark.parametrize("case", range(6))
def test_each_kind_of_product_has_its_own_peak(case, tmp_path):
    function, inputs, roof = next(itertools.islice(products(), case, None))

    def exact(a, b, scale=1):
        return a.double() @ b.double() * scale**2

    reference = exact if inputs[0].is_floating_point() else lambda a, b: exact(a, b).int()
    run = xbackend.compare({"mm": function}, inputs, reference=reference, flops=2 * 4096**3, out=tmp_path)
    (row,) = xbackend.load(run).itertuples()
    assert (row.status, row.roof, 0 < row.roofline_share <= 1.02) == ("ok", roof, True), str(run)


def test_tf32_has_its_own_peak_and_needs_no_tolerance_against_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    rivals = {"tf32": torch.mm, "exact": lambda a, b: (a.double() @ b.double()).float()}
    run = xbackend.compare(rivals, [torch.randn(4096, 4096)] * 2, flops=2 * 4096**3, out=tmp_path)
    rows = xbackend.load(run)
    assert (list(rows.status), rows.roof[0], rows.roofline_share.max() <= 1.02) == (
        ["ok"] * 2,
        "TF32 tensor-core",
        True,
    )


def test_fusion_judges_the_compiled_function():
    def forgetful(x):
        return x.sin() + (1 if torch.compiler.is_compiling() else 2)

    found = xbackend.fusion(forgetful, torch.randn(4096))
    assert (found.failed_check, found.compiled.timing) == ("values", None) and found.eager.timing
    assert "fails the values check" in str(found)
    random = xbackend.fusion(lambda x: functional.dropout(x.sin()), torch.randn(4096))
    assert (random.failed_check, "random numbers" in random.notes[0]) == ("", True) and random.compiled.timing


def test_fusion_passes_a_whole_layer_and_its_gradients():
    layer = torch.nn.TransformerEncoderLayer(256, 4, 512, dropout=0.0, batch_first=True).bfloat16()
    found = xbackend.fusion(layer, torch.randn(8, 128, 256).bfloat16(), backward=True)
    assert (found.failed_check, found.notes) == ("", ()) and found.compiled.timing, str(found)
