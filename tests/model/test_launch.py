"""A launch's tensor maps, clusters and targets."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from xbackend.errors import Unsupported, UsageError
from xbackend.frontends import encoded_map
from xbackend.frontends.host_memory import aligned_tensor
from xbackend.model.launch import ITEM_BYTES
from xbackend.model.runs.key import CellKey
from xbackend.simulating.tensor_map import decode
from xbackend.suite import Launch, PerSM, Tensor, TensorMap, cdiv
from xbackend.suite.loader import Suite

MATRIX = Tensor("a", "float16", (96, 64))


@given(st.sampled_from(sorted(ITEM_BYTES)), st.lists(st.integers(1, 5), max_size=4), st.data())
def test_a_map_holds_torchs_own_sizes_and_strides(dtype, outer, data):
    spec = Tensor("x", dtype, (*outer, 16 * data.draw(st.integers(1, 4))))
    box = (*(data.draw(st.integers(1, size)) for size in outer), 16)
    swizzle = data.draw(
        st.sampled_from([each for each in (0, 32, 64, 128) if not 0 < each < 16 * spec.item_bytes])
    )
    tensor = aligned_tensor(spec.end_bytes).view(getattr(torch, dtype)).view(spec.shape)
    found = decode(encoded_map(TensorMap(spec, box, swizzle), tensor))
    assert (found.address, found.element_bytes) == (tensor.data_ptr(), tensor.element_size())
    assert (found.dimensions[::-1], found.box[::-1], found.swizzle_span) == (tensor.shape, box, swizzle)
    assert found.strides[::-1] == tuple(tensor.element_size() * each for each in tensor.stride())


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: TensorMap(MATRIX, (64,)), "each of its 2 axes"),
        (lambda: TensorMap(MATRIX, 64), "each of its 2 axes"),
        (lambda: TensorMap(MATRIX, (8, 4)), "a row of the box to be a multiple of 16 bytes, not 8"),
        (lambda: TensorMap(MATRIX, (8, 8), swizzle_bytes=16), "choose from: 0, 32, 64, 128"),
        (lambda: TensorMap(Tensor("a", "float16", (8, 12)), (8, 8)), "a row of the tensor"),
        (lambda: TensorMap(MATRIX.view(4, 68), (8,)), "offset"),
        (lambda: TensorMap(MATRIX.view(0, 0), (8,)), "not empty"),
        (lambda: TensorMap("a", (8,)), "describes a Tensor"),
        (lambda: Launch("k", (), grid=3, cluster=2), "whole number of clusters"),
        (lambda: Launch("k", (), grid=PerSM(1), cluster=(1, 2)), "whole number of clusters"),
        (lambda: Launch("k", (), grid=16, cluster=16), "1 to 8 blocks"),
        (lambda: PerSM(1, balanced=True), "needs `at_most`"),
        (lambda: Launch("k", (), cluster=0), "1 to 8 blocks"),
        (lambda: Launch("k", (), targets="sm_90a"), "must be a tuple"),
        (lambda: Launch("k", (), targets=("hopper",)), "must be a tuple"),
    ],
)
def test_a_launch_that_no_gpu_takes_is_refused(make, words):
    with pytest.raises(UsageError, match=words):
        make()


@given(st.integers(1, 4), st.integers(1, 200), st.integers(1, 8), st.none() | st.integers(1, 300))
def test_a_grid_for_each_multiprocessor_is_the_most_whole_clusters(each, multiprocessors, cluster, at_most):
    blocks, *_ = Launch("k", (), grid=PerSM(each, at_most), cluster=cluster).grid_dimensions(multiprocessors)
    room = max(min(each * multiprocessors, at_most or 1000), cluster)
    assert blocks % cluster == 0 and room - cluster < blocks <= room


@pytest.mark.parametrize(
    ("fields", "able"),
    [
        ({}, [80, 90, 100, 120]),
        ({"targets": ("sm_90a",)}, [90]),
        ({"targets": ("sm_90",)}, [90, 100, 120]),
        ({"targets": ("sm_90a", "sm_100a")}, [90, 100]),
        ({"cluster": 2}, [90, 100, 120]),
        ({"args": (TensorMap(MATRIX, (8, 8)),)}, [90, 100, 120]),
    ],
    ids=str,
)
def test_the_architectures_that_a_launch_is_built_for(fields, able):
    launch = Launch(**{"kernel": "k", "args": (), "grid": 2, **fields})
    assert [each for each in (80, 90, 100, 120) if not launch.objection_to(f"sm_{each}")] == able


def test_a_backend_without_clusters_does_not_launch_as_if_there_were_none(tmp_path):
    for folder in ("probes", "library"):
        (tmp_path / folder).mkdir()
    (tmp_path / "probes/matmul.py").write_text((Suite.open().root / "probes/matmul.py").read_text())
    (tmp_path / "library/matmul.py").write_text(
        "from xbackend.suite import Launch\ndef cublas(p, t): return Launch(print, (), grid=2, cluster=2)"
    )
    key = CellKey("matmul", "library", "cublas", "sm_90", {"dtype": "float16", "m": 256, "n": 256, "k": 64})
    with pytest.raises(Unsupported, match="library cannot launch with clusters"):
        Suite.open(tmp_path).launch(key)


@given(st.integers(1, 200), st.integers(1, 4), st.integers(1, 2000))
def test_a_balanced_grid_is_the_smallest_that_needs_no_more_rounds(multiprocessors, cluster, pieces):
    full, least = (
        PerSM(1, pieces * cluster, each).blocks_on(multiprocessors, cluster) // cluster
        for each in (False, True)
    )
    assert cdiv(pieces, least) == cdiv(pieces, full)
    assert least == 1 or cdiv(pieces, least - 1) > cdiv(pieces, full)
