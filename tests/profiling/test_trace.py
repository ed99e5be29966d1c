"""Reading the tracer's lines. The lines are made up here; tests/gpu checks the tracer that writes them."""

import pynvml
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xbackend
from tests.helpers import cli, nvcc
from xbackend.errors import ToolError
from xbackend.isa.cubin import code_sha256
from xbackend.measure.monitor import Monitor
from xbackend.measure.sampling import Series
from xbackend.measure.timer import summarise_series
from xbackend.model.code.names import short_name
from xbackend.profiling.script import launched_kernels
from xbackend.profiling.trace import Activity, Trace, busy_us
from xbackend.profiling.tracer import tracer_library

pytestmark = pytest.mark.compiles
NAMES = ["k", "libtorch_cuda.so", "mine.so", "__triton_launcher.so", "lost[/bold]\x1b[2J"]
K, ATEN, MINE, TRITON, LOST = range(len(NAMES))
CONFIGURATION = (4, 1, 1, 128, 1, 1, 0)
POINTER = 1 << 32


@pytest.fixture(scope="module")
def cubins(tmp_path_factory):
    source = 'extern "C" __global__ void k(float* x, int step) { x[step * threadIdx.x] %s= 3; }'
    return [nvcc(tmp_path_factory.mktemp("k"), source % sign).read_bytes() for sign in "+*"]


def traced(folder, cubins, *events):
    folder.mkdir(exist_ok=True)
    for number, cubin in enumerate(cubins):
        (folder / f"{number}.cubin").write_bytes(cubin)
    lines = [*(("name", *pair) for pair in enumerate(NAMES)), *events]
    (folder / "events").write_text("".join("\t".join(map(str, line)) + "\n" for line in lines))
    return folder


def launch(correlation, function, step=1, kind="launch"):
    return (kind, correlation, function, *CONFIGURATION, POINTER, step)


def record(correlation, start, nanoseconds=2000, name=K):
    return ("kernel", correlation, name, start, start + nanoseconds, *CONFIGURATION, 0, 16)


@pytest.mark.parametrize(
    ("events", "modules"),
    [
        pytest.param(
            [
                ("module", 0, TRITON),
                ("module", 1, TRITON),
                ("function", 0, K, TRITON, 1),
                launch(1, 0),
                ("function", 1, K, TRITON, 0),
                launch(2, 1),
            ],
            [1, 0],
            id="asked for by module",
        ),
        pytest.param(
            [
                ("module", 0, ATEN),
                ("module", 1, MINE),
                ("function", 0, K, MINE, -1),
                launch(1, 0),
                ("function", 1, K, ATEN, -1),
                launch(2, 1),
            ],
            [1, 0],
            id="by its library",
        ),
        pytest.param(
            [
                ("module", 0, MINE),
                ("function", 0, K, MINE, -1),
                launch(1, 0),
                ("module", 1, MINE),
                ("function", 1, K, MINE, -1),
                launch(2, 1),
            ],
            [0, 1],
            id="loaded for its launch",
        ),
        pytest.param(
            [("module", 0, MINE), ("module", 1, MINE), ("function", 0, K, MINE, -1), launch(1, 0)],
            [None],
            id="ambiguous",
        ),
    ],
)
def test_kernels_of_one_name_get_their_own_code(events, modules, cubins, tmp_path):
    trace = Trace(traced(tmp_path, cubins, *events))
    codes = [trace.code_of(each) for each in trace.read()]
    assert [each.code_sha256 for each in codes] == [
        None if m is None else code_sha256(cubins[m], "k") for m in modules
    ]
    assert [bool(each.why_missing) for each in codes] == [module is None for module in modules]


def read(*folders):
    return {trace: trace.read() for trace in map(Trace, folders)}


def test_a_scripts_kernels_are_all_listed(cubins, tmp_path):
    first = [
        ("module", 0, MINE),
        ("function", 0, K, MINE, 0),
        launch(1, 0),
        launch(2, 0, step=8),
        launch(3, 0, kind="node"),
    ]
    first += [
        record(1, 10),
        record(2, 20, 9000),
        record(9, 30),
        record(9, 40),
        ("memset", 1, 5),
        record(7, 50, name=LOST),
    ]
    second = [("module", 0, MINE), ("function", 0, K, MINE, 0), launch(1, 0), ("dropped", 3)]
    folders = [traced(tmp_path / name, cubins, *events) for name, events in (("a", first), ("b", second))]
    with (folders[1] / "events").open("a") as events:
        events.write("kernel\t1\t0\t5")
    kernels, notes = launched_kernels(read(*folders), "sm_90")
    ours, lost = kernels.values()
    assert (ours.origin, ours.launch_count, ours.total_us, ours.launches[0].median_us) == (
        "extension",
        5,
        15.0,
        2.0,
    )
    assert "32 bytes apart" in ours.hazards[0].message
    assert (lost.launch_count, lost.resources.registers, "before tracing" in lost.why_no_code) == (
        1,
        16,
        True,
    )
    assert ["dropped 3" in notes[0], "1 launches have no time" in notes[1]] == [True, True]
    text = str(xbackend.Inspection((ours, lost), 3, notes))
    assert all(
        sign in text for sign in ("lost[/bold]\\x1b[2J", "no SASS", "uncoalesced", "status 3", "6 launches")
    )


def test_a_refused_tracer_is_an_error_and_not_an_empty_list(tmp_path):
    with pytest.raises(ToolError, match="MULTIPLE_SUBSCRIBERS"):
        launched_kernels(read(traced(tmp_path, [], ("refused", "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS"))), "sm_90")


def test_every_sample_counts_and_the_usual_launches_are_listed(cubins, tmp_path):
    trace, samples = Trace(traced(tmp_path, cubins, ("module", 0, MINE), ("function", 0, K, MINE, 0))), []
    for extra, nanoseconds in ((1, 90000), (0, 1000), (0, 3000), (0, 2000)):
        lines = [
            launch(1, 0),
            record(1, 900, nanoseconds),
            ("memset", 100, 600),
            *[("memcpy", 1, 9, 8)] * extra,
        ]
        with (tmp_path / "events").open("a") as events:
            events.writelines("\t".join(map(str, line)) + "\n" for line in lines)
        samples.append(trace.read())
    series = Series([(busy_us(sample), sample) for sample in samples])
    timed = summarise_series(series, "cold", trace.code_of)
    assert [(each.name, each.time_us) for each in timed.launches] == [("Memset", 0.5), ("k", 2.0)]
    assert timed.timing.median_us == 3.0 and [code is None for code in timed.codes] == [True, False]


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 30)), max_size=6))
def test_overlapping_work_counts_once(spans):
    launched = [Activity("kernel", "k", length / 1000, start_ns=start) for start, length in spans]
    busy = {moment for start, length in spans for moment in range(start, start + length)}
    assert busy_us(launched) == len(busy) / 1000


def test_a_record_that_comes_before_its_launch_counts_once(cubins, tmp_path):
    events = [("module", 0, MINE), record(1, 10), ("function", 0, K, MINE, 0), launch(1, 0, step=8)]
    (found,) = Trace(traced(tmp_path, cubins, *events)).read()
    assert (found.time_us, found.arguments) == (2.0, (None, 8))


def test_a_mig_instance_has_its_own_processes_and_its_cards_clock(monkeypatch):
    def by_uuid(uuid):
        if uuid != "MIG-1234":
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return "instance"

    for name, answer in {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetHandleByUUID": by_uuid,
        "nvmlDeviceGetDeviceHandleFromMigDeviceHandle": {"instance": "card"}.get,
        "nvmlDeviceGetCurrentClocksEventReasons": {"card": 0x4}.get,
        "nvmlDeviceGetClockInfo": lambda handle, clock: {"card": 1755}[handle],
        "nvmlDeviceGetComputeRunningProcesses": {"instance": ["ours", "theirs"]}.get,
    }.items():
        monkeypatch.setattr(pynvml, name, answer)
    monitor = Monitor("1234")
    assert (monitor.is_throttled(), monitor.clock_mhz(), monitor.other_processes()) == (True, 1755, 1)


def test_the_tracer_builds():
    assert b"InitializeInjection" in tracer_library().read_bytes()


def test_a_script_without_a_gpu_is_not_run(tmp_path):
    (tmp_path / "s.py").write_text("print('ran')")
    done = cli("inspect", tmp_path / "s.py", "--steps", "3", CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, done.stdout, "needs a GPU" in done.stderr) == (2, "", True)


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("void ns::(anonymous namespace)::scale<float, 4>(float*, int)", "scale<float, 4>"),
        (
            "void at::native::vectorized_elementwise_kernel<4, "
            "at::native::BinaryFunctor<float, float, float, at::MulFunctor<float> > >(int)",
            "vectorized_elementwise_kernel<MulFunctor>",
        ),
        ("triton_poi_fused_0", "triton_poi_fused_0"),
    ],
)
def test_short_names(name, short):
    assert short_name(name) == short
