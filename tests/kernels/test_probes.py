"""The built-in probes' references, on the CPU."""

import numpy
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from xbackend.errors import WrongResult
from xbackend.judge.verify import verify
from xbackend.judge.workspace import Workspace
from xbackend.suite import Named, Tensor
from xbackend.suite.loader import Suite

SUITE = Suite.open()


def filled(name, **parameters):
    probe, p = SUITE.probe(name), Named(parameters)
    workspace = Workspace(probe.inputs(p), (*probe.outputs(p), *probe.readings(p)), "cpu")
    t = Named({spec.name: workspace.tensor(spec) for spec in probe.tensors(p)})
    torch.manual_seed(0)
    probe.fill(p, t)
    return probe, p, t


@given(st.sampled_from(["dependent_add", "dependent_fma"]), st.integers(2, 200), st.integers(1, 8), st.data())
def test_a_chains_reference_changes_if_one_link_is_dropped(name, depth, trips, data):
    chains = SUITE._module("probes", "_chains")
    probe, p, t = filled(name, chains=2, depth=depth, trips=trips)
    variant = data.draw(st.sampled_from(probe.variants))
    varying = variant.reference is not None
    steps = [
        (chains.step_scale(s, depth), chains.step_shift(s)) if varying else (chains.SCALE, chains.SHIFT)
        for s in range(depth)
    ]

    def check(links):
        # Extended precision, so that this does not rest on the reference's own exactness argument.
        x = t.seeds.numpy()
        for scale, shift in links:
            x = (x.astype(numpy.longdouble) * (scale if "fma" in name else 1) + shift).astype(numpy.float32)
        verify({"results": torch.tensor(x)}, (variant.reference or probe.reference)(p, t), probe.tolerance(p))

    links = steps * trips
    check(links)
    del links[data.draw(st.integers(0, len(links) - 1))]
    with pytest.raises(WrongResult):
        check(links)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("n", [0, 1, 100_003])
def test_gelu_reference(dtype, n):
    probe, p, t = filled("gelu", dtype=dtype, n=n, offset=1)

    def check(y):
        return verify({"y": y}, probe.reference(p, t), probe.tolerance(p))

    assert check(torch.nn.functional.gelu(t.x, approximate="tanh")).relative_l2_error < 0.01
    if n:
        with pytest.raises(WrongResult):
            check(t.x.relu())


def test_float32_tolerance_tells_the_tanh_form_from_erf():
    probe, p, t = filled("gelu", dtype="float32", n=1000, offset=0)
    with pytest.raises(WrongResult):
        verify({"y": torch.nn.functional.gelu(t.x)}, probe.reference(p, t), probe.tolerance(p))


@pytest.mark.parametrize(("data", "top_share"), [("uniform", 1 / 256), ("skewed", 1 / 4), ("constant", 1)])
def test_histogram_reference(data, top_share):
    probe, p, t = filled("histogram", data=data, n=1_000_003, offset=3)
    (expected,) = probe.reference(p, t)
    assert expected.values.tolist() == numpy.bincount(t.x.numpy(), minlength=256).tolist()
    assert int(expected.values.max()) / p.n == pytest.approx(top_share, rel=0.1)


@given(st.integers(0, 100), st.integers(0, 40))
def test_aligned_parts_cover_the_input_once(size, offset):
    words, head, tail = SUITE._module("probes", "histogram").aligned_parts(
        Tensor("x", "uint8", (size,), offset)
    )
    covered = [byte for part in (head, words, tail) for byte in range(part.offset_bytes, part.end_bytes)]
    assert covered == list(range(offset, offset + size))
    assert words.is_aligned(16) and words.size % 4 == 0 and max(head.size, tail.size) < 16
