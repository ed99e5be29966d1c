import shutil
from dataclasses import replace

import pytest

from tests.helpers import ROOT
from xbackend.model.runs.key import CellKey
from xbackend.suite.loader import Suite
from xbackend.toolchain.cache import Cache
from xbackend.workers.jobs.build_key import BuildKeys
from xbackend.workers.jobs.environment import this_environment

KEY = CellKey("histogram", "numba", "tuned", "sm_90", {"data": "uniform", "n": 8, "offset": 0})


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(ROOT / "kernels", tmp_path / "suite")


def build_key(root, key=KEY, versions=None):
    return BuildKeys(Suite.open(root), replace(this_environment(), versions=versions or {"nvcc": "13.0"})).of(
        key
    )


@pytest.mark.parametrize(
    ("edited", "changes"),
    [
        ("numba/histogram.py", True),
        ("probes/histogram.py", True),
        ("numba/gelu.py", False),
        ("cuda/histogram.cu", False),
    ],
)
def test_the_key_covers_just_the_cells_own_files(root, edited, changes):
    before = build_key(root)
    (root / edited).write_text((root / edited).read_text() + "\n")
    assert (build_key(root) != before) == changes


def test_the_key_covers_target_parameters_tools_and_flags(root, monkeypatch):
    keys = [
        build_key(root),
        build_key(root, replace(KEY, arch="sm_80")),
        build_key(root, replace(KEY, variant="naive")),
        build_key(root, replace(KEY, parameters={**KEY.parameters, "n": 9})),
        build_key(root, replace(KEY, options={"fast_math": True})),
        build_key(root, versions={"nvcc": "13.1"}),
    ]
    assert build_key(root, replace(KEY, parameters={**KEY.parameters, "data": "skewed"})) == keys[0]
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "--use_fast_math")
    assert len({*keys, build_key(root)}) == len(keys) + 1


@pytest.mark.parametrize("damaged", ["builds/*/entry.json", "builds/*/*/kernel.sass"])
@pytest.mark.parametrize("content", ["{", "\0" * 6], ids=["cut", "zeroed"])
def test_a_damaged_entry_is_built_again(tmp_path, damaged, content):
    def make(folder):
        (folder / "kernel.sass").write_text("EXIT ;")
        return ()

    cache = Cache(tmp_path)
    assert [cache.build("key", make)[1] for _ in range(2)] == [False, True]
    next(tmp_path.glob(damaged)).write_text(content)
    assert cache.lookup("key") is None
    assert [cache.build("key", make)[1] for _ in range(2)] == [False, True]
