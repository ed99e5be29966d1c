import os

import pytest
from filelock import FileLock
from hypothesis import settings

from xbackend.measure.device import find_device
from xbackend.measure.driver import NoGpu
from xbackend.toolchain.collecting import collect_seldom

collect_seldom()

pytest_plugins = ["tests.alone_first"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    try:
        find_device()
    except NoGpu as reason:
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason=f"needs an NVIDIA GPU: {reason}"))


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """The same for all of xdist's workers, and new for each test run."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session")
def headers_lock(shared_folder):
    """uv installs by hard links, which count as a change of our own CUDA headers, and a build during which a
    header changed is not reused. So a test holds this while it installs, or while its builds must be kept."""
    return FileLock(shared_folder / "headers.lock")


@pytest.fixture
def steady_headers(headers_lock):
    with headers_lock:
        yield


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory, shared_folder):
    """One cache for the whole test run, and never the user's; nor the user's calibrations."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XBACKEND_CACHE", str(shared_folder / "cache"))
        patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(shared_folder / "cache/inductor"))
        patch.setenv("TRITON_CACHE_DIR", str(shared_folder / "cache/triton"))
        patch.setenv("XBACKEND_CALIBRATIONS", str(base / "calibrations"))
        yield


@pytest.fixture(autouse=True)
def one_compile_worker(request, monkeypatch):
    """Where xdist fills the cores, a second worker for a few cells only imports torch once more.

    The large runs of modules' fixtures are made before this, and so keep all their workers.
    """
    if "PYTEST_XDIST_WORKER" in os.environ and not any(
        map(request.node.get_closest_marker, ("gpu", "process"))
    ):
        monkeypatch.setenv("XBACKEND_JOBS", "1")
