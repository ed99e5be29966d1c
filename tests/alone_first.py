"""Work that needs the GPU to itself is done before any test starts, in any of xdist's workers.

Nsight Compute fails while another process traces the GPU, and kernels take longer when processes take
turns. A lock around each test would not do, since a worker keeps CUPTI and its CUDA context between tests.

Mark a test `alone(work=...)`, and take what `work(out=folder)` returned from the fixture `done_alone`.
"""

import hashlib
import pickle
import traceback

import pytest
from filelock import FileLock


def _place(folder, test):
    return folder / hashlib.sha256(test.nodeid.encode()).hexdigest()[:16]


def _outcome(work, out):
    """An error is kept for the test that asked for the work, and fails no other."""
    try:
        return pickle.dumps(work(out=out))
    except Exception:
        return pickle.dumps(traceback.format_exc())


@pytest.fixture(scope="session", autouse=True)
def all_done_alone(request, shared_folder, private_cache):
    """The first worker to come here does all the work, and the others wait for it."""
    folder = shared_folder / "alone"
    for test in request.session.items:
        if (mark := test.get_closest_marker("alone")) and not test.get_closest_marker("skip"):
            folder.mkdir(exist_ok=True)
            place = _place(folder, test)
            with FileLock(folder / "lock"):
                if not (stored := place.with_suffix(".pickle")).exists():
                    stored.write_bytes(_outcome(mark.kwargs["work"], place))
    return folder


@pytest.fixture
def done_alone(request, all_done_alone):
    outcome = pickle.loads(_place(all_done_alone, request.node).with_suffix(".pickle").read_bytes())
    if isinstance(outcome, str):
        pytest.fail(outcome, pytrace=False)
    return outcome
