"""Runs that read hardware counters are made before any test starts, in any of xdist's workers.

Nsight Compute fails while another process traces the GPU. A lock around each test would not prevent that,
since a worker keeps CUPTI and its CUDA context from one test to the next.

Mark a test `counters(...)` with the arguments of `xbackend.run`, and take the run from the fixture `counted`.
"""

import hashlib
import pickle
import traceback

import pytest
from filelock import FileLock

import xbackend


def _place(folder, test):
    return folder / hashlib.sha256(test.nodeid.encode()).hexdigest()[:16]


def _outcome(mark, out):
    """An error is kept for the test that asked for the run, and fails no other."""
    try:
        return pickle.dumps(xbackend.run(*mark.args, **mark.kwargs, ncu=True, out=out))
    except Exception:
        return pickle.dumps(traceback.format_exc())


@pytest.fixture(scope="session", autouse=True)
def counted_runs(request, shared_folder, private_cache):
    """The first worker to come here makes all the runs, and the others wait for it."""
    folder = shared_folder / "counted"
    for test in request.session.items:
        if (mark := test.get_closest_marker("counters")) and not test.get_closest_marker("skip"):
            folder.mkdir(exist_ok=True)
            place = _place(folder, test)
            with FileLock(folder / "lock"):
                if not (stored := place.with_suffix(".pickle")).exists():
                    stored.write_bytes(_outcome(mark, place))
    return folder


@pytest.fixture
def counted(request, counted_runs):
    outcome = pickle.loads(_place(counted_runs, request.node).with_suffix(".pickle").read_bytes())
    if isinstance(outcome, str):
        pytest.fail(outcome, pytrace=False)
    return outcome
