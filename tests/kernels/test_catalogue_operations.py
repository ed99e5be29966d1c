"""softmax, rms_norm and cross_entropy: their references, their kernels' results, and their benchmark."""

import re
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.operations import PROBES, targets
from tests.helpers import FRONTENDS, reference_run
from tests.kernels.test_probes import SUITE, filled
from xbackend.errors import UsageError, WrongResult
from xbackend.frontends.base import Request, probe_compiler
from xbackend.judge.probe_bench import ProbeEntry, ProbeTensors
from xbackend.judge.simulated_bench import SimulatedBench
from xbackend.judge.trial import check_one_call
from xbackend.judge.verify import verify
from xbackend.model.runs.key import CellKey
from xbackend.model.runs.ranking import summarise
from xbackend.suite import Named

DTYPES = ("float32", "bfloat16")


def cell(name, backend, variant, dtype="float32", columns=1000, rows=9):
    return CellKey(name, backend, variant, "sm_90", {"dtype": dtype, "columns": columns, "n": rows * columns})


def judged(key, wrap=lambda kernel, *arguments: kernel(*arguments)):
    bench, launch = ProbeTensors(SUITE.probe(key.probe), key, "cpu"), SUITE.launch(key)
    call = bench.zeroing(launch, lambda: wrap(launch.kernel, *bench.workspace.arguments(launch)))
    return check_one_call(ProbeEntry(bench, key, launch, call))


@settings(max_examples=20)
@given(
    st.sampled_from(PROBES),
    st.sampled_from(["eager", "functional", "copy"]),
    st.sampled_from(DTYPES),
    st.integers(1, 5000),
)
def test_torch_passes(name, variant, dtype, columns):
    assert judged(cell(name, "library", variant, dtype, columns)).relative_l2_error < 2**-8


def test_returned_results_are_judged_in_the_order_of_the_outputs():
    key = cell("cross_entropy", "library", "eager")
    with pytest.raises(WrongResult, match=r"loss\[0\] is"):
        judged(key, lambda kernel, *given: (2 * kernel(*given)[0], kernel(*given)[1]))
    with pytest.raises(WrongResult, match="9000 elements, and loss has 9"):
        judged(key, lambda kernel, *given: kernel(*given)[::-1])
    with pytest.raises(UsageError, match="1 result for the outputs loss, y"):
        judged(key, lambda kernel, *given: kernel(*given)[1])
    in_place = cell("cross_entropy", "library", "copy")
    assert judged(in_place, lambda kernel, x, y: (kernel(x, y), y, x)).max_abs_error == 0


def by_hand(name, t, counted=slice(None), is_shifted=True, epsilon=1e-6):
    x = t.x.float()
    if name == "rms_norm":
        mean = x[:, counted].square().sum(1, keepdim=True) / x.shape[1]
        return {"y": (x * (mean + epsilon).rsqrt() * t.weight).to(t.x.dtype)}
    powers = (x - is_shifted * x.amax(1, keepdim=True)).exp()
    y = powers / powers[:, counted].sum(1, keepdim=True)
    if name == "softmax":
        return {"y": y.to(t.x.dtype)}
    hot = torch.zeros_like(y).scatter_(1, t.labels[:, None], 1)
    return {"loss": -y[hot.bool()].log(), "y": (y - hot).to(t.x.dtype)}


@pytest.mark.parametrize("name", PROBES)
@pytest.mark.parametrize(("dtype", "columns"), [("float32", 1000), ("bfloat16", 50257)])
def test_the_usual_mistakes_fail(name, dtype, columns):
    probe, p, t = filled(name, dtype=dtype, columns=columns, n=2 * columns)

    def check(**mistake):
        verify(by_hand(name, t, **mistake), probe.reference(p, t), probe.tolerance(p))

    check()
    own = {"epsilon": 0} if name == "rms_norm" else {"is_shifted": False}
    for mistake in ({"counted": slice(1, None)}, {"counted": slice(-1)}, own):
        with pytest.raises(WrongResult):
            check(**mistake)


@given(st.sampled_from(DTYPES), st.integers(1, 2**18))
def test_every_loose_element_has_a_thread(dtype, columns):
    tiles, p = SUITE._module("probes", "_row_tiles"), Named({"dtype": dtype, "columns": columns, "n": 1})
    (x,) = SUITE.probe("softmax").inputs(p)
    for tile in (tiles.block_tile(p, x), tiles.cluster_tile(p, x)):
        assert bool(tile.alignment) == bool(columns * x.item_bytes % 16)
        assert tile.alignment % tile.width == 0 and 2 * tile.alignment <= tile.threads <= 1024


# Each operation meets one way through the shared code: a tile that is not full, several tiles between
# ragged ends, and a cluster. Nine rows start at every offset within a vector.
@pytest.mark.exhaustive
@pytest.mark.compiles
@pytest.mark.parametrize(
    "key",
    [
        *(cell("rms_norm", each, "tuned", "bfloat16", 1000) for each in FRONTENDS),
        *(cell("cross_entropy", each, "tuned", "bfloat16", 50257) for each in FRONTENDS),
        *(cell("softmax", each, "cluster", "float32", 50257, rows=2) for each in ("cuda", "numba")),
        *(cell(name, each, "naive", columns=1003) for name, each in zip(PROBES, FRONTENDS, strict=True)),
    ],
    ids=lambda key: key.name,
)
def test_the_kernels_are_right_in_the_simulator(key, tmp_path):
    request = Request(SUITE.launch(key), key.arch, SUITE.kernel_source(key.backend, key.probe), tmp_path)
    builds = probe_compiler(key.backend).compile(request)
    check = SimulatedBench(SUITE.probe(key.probe), key).check(request, builds)
    assert 0 < check.relative_l2_error < check.relative_tolerance
    accesses = set(re.findall(r"(?:ld|st)\.global\S*", builds[0].ptx))
    if key.parameters["columns"] % 8 == 0:
        assert accesses and all(".v4." in each for each in accesses)


def missed(columns, **times):
    example = reference_run().cell("gelu/cuda/tuned,dtype=float32")
    variants = {"inductor": "compiled", "library": "copy"}
    records = [
        replace(
            example,
            key=cell("softmax", backend, variants.get(backend, "tuned"), columns=columns),
            timing=summarise([time_us] * 5, "cupti", "cold"),
        )
        for backend, time_us in times.items()
    ]
    return [each.name.partition(", ")[2] for each in targets(records) if not each.met and "," in each.name]


def test_the_benchmark_misses_what_is_slow_or_absent():
    assert missed(4096, cuda=100, triton=104, numba=106, inductor=103.5, library=100) == [
        "numba: speed / copy",
        "numba: speed / torch.compile",
    ]
    assert missed(50257, cuda=110, triton=130, inductor=131, library=100) == [
        "numba: speed / torch.compile",
        "the best: speed / torch.compile",
    ]
