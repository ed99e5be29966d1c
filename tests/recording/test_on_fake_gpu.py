"""The tracer, the recorder and their join together, over a fake CUPTI. tests/gpu has the real one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import nvcc
from tests.recording.on_host import calls_of, path_of
from tests.recording.on_stand_in import log_on_stand_in
from xbackend.model.runs.record import Device
from xbackend.model.steps.timeline import Cause, Phase
from xbackend.profiling import tracer
from xbackend.profiling.trace import Placement, Trace
from xbackend.recording.listing import list_script
from xbackend.recording.on_gpu import record_on_gpu
from xbackend.recording.program import ScriptProgram
from xbackend.report.kernel.view import KernelView
from xbackend.toolchain.tools import cuda_header_flags, cuda_library, run_tool
from xbackend.toolchain.versions import host_compiler

pytestmark = [pytest.mark.compiles, pytest.mark.exhaustive]
HERE = Path(__file__).parent
DEVICE = Device("NVIDIA H100 80GB HBM3", "sm_90", 132, 80 << 30, 50 << 20, "13.0")
STRIDED = (
    'extern "C" __global__ void strided(float* x, int n) { x[n * (blockIdx.x * 128 + threadIdx.x)] += 3; }'
)
GRAPH = """
import ctypes, os, sys
from xbackend.profiling.tracer import StepControls
gpu, controls = ctypes.CDLL(sys.argv[1]), StepControls(os.environ["CUDA_INJECTION64_PATH"])
with controls.following():
    marks = [controls.mark()]
    gpu.fake_start()
    marks.append(controls.mark())
    gpu.fake_capture(1), gpu.fake_launch(b"node", 2, 3, 0), gpu.fake_capture(0)
    controls.lighten(True)
    flushes = gpu.fake_flushes()
    gpu.fake_launch(b"light", 2, 3, 0), gpu.fake_replay(), gpu.fake_read(4)
    print(*marks, controls.mark(), int(gpu.fake_flushes() - flushes > 1))
    controls.flush()
gpu.fake_memset(8)
"""


@pytest.fixture(scope="module")
def fake(tmp_path_factory):
    """The fake library, with the tracer built against it."""
    home = tmp_path_factory.mktemp("cupti")
    (home / "include").symlink_to(cuda_library("cupti").parents[1] / "include")
    (library := home / "lib/libcuda.so.1").parent.mkdir()
    run_tool(
        host_compiler(),
        *("-std=c++17", "-shared", "-fPIC", "-w", "-Wl,-soname,libcuda.so.1"),
        *(f"-I{home}/include", *cuda_header_flags()),
        *(HERE / "fake_cupti.cpp", "-ldl", "-o", library),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracer, "cuda_library", lambda name: library)
        yield library


def test_records_say_more_only_while_steps_are_followed(fake, tmp_path):
    variables = {**os.environ, **tracer.injection_variables(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", GRAPH, fake], env=variables, cwd=HERE.parents[1])
    trace = Trace(next(tmp_path.iterdir()))
    light, node, copy, memset = trace.read()
    assert printed.split() == [b"0", b"1", b"7", b"0"]
    assert [(each.name, each.placement.correlation) for each in trace.captured] == [("node", 2)]
    assert (light.placement, light.arguments) == (Placement(3, stream=7), ())
    assert (node.placement, node.arguments) == (Placement(4, stream=7, graph=2), (None, 0))
    assert (copy.full_name, copy.placement.bytes) == ("Memcpy DtoH (Device -> Pageable)", 4)
    assert [each.correlation for each in trace.waits if each.is_synchronisation] == [6]
    assert (memset.name, memset.placement) == ("Memset", Placement(stream=7))


def test_a_script_is_described_timed_and_priced(fake, tmp_path):
    args = (str(fake), str(nvcc(tmp_path, STRIDED)), "1000")
    timeline = record_on_gpu(ScriptProgram(HERE / "fake_gpu_script.py", args), DEVICE, steps=3)
    assert [each.set_apart for each in timeline.steps] == ["set-up", *["warm-up"] * 3, "", "", ""]
    step, forward, backward = timeline.steps[-1], Phase.FORWARD, Phase.BACKWARD
    assert [
        (each.name, each.time_us, each.call.name, each.call.phase, path_of(each.call)) for each in step.events
    ] == [
        ("Memcpy DtoH (Device -> Pageable)", 2, "fake::read", forward, ""),
        ("Memset (Device)", 1, "fake::project", forward, "Sequential/0"),
        ("gemm(float*, int)", 3000, "fake::project", forward, "Sequential/0"),
        ("Memset (Device)", 1, "fake::project", forward, "Sequential/1"),
        ("gemm(float*, int)", 3000, "fake::project", forward, "Sequential/1"),
        ("gemm(float*, int)", 5000, "fake::project_backward", backward, "Sequential/1"),
        ("gemm(float*, int)", 5000, "fake::project_backward", backward, "Sequential/0"),
        ("strided", 500, "strided", forward, ""),
    ]
    assert step.start_us <= step.events[0].start_us and step.end_us >= step.events[-1].end_us
    assert step.start_us >= timeline.steps[-2].end_us and step.events[-1].call.caller.function == "extension"
    (wait,) = step.interruptions
    assert (wait.cause, wait.position, wait.call) == (Cause.WAIT, 1, step.events[0].call) and wait.time_us > 0
    # The wait for the GPU before the second launch is no part of the host's own time.
    assert all(each.host_us > 0 for each in step.events[1:])
    (hazard,) = timeline.kernels[step.events[-1].code].hazards
    assert hazard.rule == "uncoalesced" and hazard.share > 0.5


def test_a_listed_script_runs_to_its_end_and_its_kernels_have_their_operations(fake, tmp_path):
    args = (str(fake), str(nvcc(tmp_path, STRIDED)), "30")
    found = list_script(ScriptProgram(HERE / "fake_gpu_script.py", args), "sm_90")
    gemm, strided = found.kernels
    assert (found.exit_status, gemm.launch_count, strided.launch_count) == (0, 120, 30)
    assert [(each.operation, each.shapes, each.phase, each.module) for each in gemm.launched_by] == [
        ("fake::project_backward", "float32 4", "backward", "Sequential.*"),
        ("fake::project", "float32 4", "forward", "Sequential.*"),
    ]
    assert KernelView(gemm).calls(1) == [
        "fake::project_backward float32 4; backward, fake_gpu_script.py:32 in Sequential.* (+1 more)"
    ]


def test_a_listed_script_that_never_waits_has_its_operations(fake, tmp_path):
    source = (HERE / "fake_gpu_script.py").read_text().replace("    read(torch.ones(1))\n", "")
    (script := tmp_path / "script.py").write_text(source)
    gemm, _ = list_script(
        ScriptProgram(script, (str(fake), str(nvcc(tmp_path, STRIDED)), "1")), "sm_90"
    ).kernels
    assert [each.operation for each in gemm.launched_by] == ["fake::project_backward", "fake::project"]


def test_a_listed_script_may_end_abruptly(fake, tmp_path):
    (script := tmp_path / "script.py").write_text(
        f"import ctypes, os\ngpu = ctypes.CDLL({str(fake)!r})\n"
        "gpu.fake_start(), gpu.fake_launch(b'only', 2, 3, 0), gpu.fake_read(4), os._exit(3)"
    )
    found = list_script(ScriptProgram(script), "sm_90")
    assert (found.exit_status, [(each.name, each.launched_by) for each in found.kernels]) == (
        3,
        [("only", ())],
    )


def test_compiled_kernels_keep_their_places_on_cuda_tensors(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import torch\n"
        "class Block(torch.nn.Linear):\n"
        "    def forward(self, x):\n"
        "        return (x @ self.weight).sin()\n"
        "model = torch.nn.Sequential(Block(64, 64), Block(64, 64)).cuda()\n"
        "optimizer, compiled = torch.optim.SGD(model.parameters(), lr=0.1), torch.compile(model)\n"
        "while True:\n"
        "    compiled(torch.ones(32, 64).cuda()).sum().backward()\n"
        "    optimizer.step()\n"
    )
    log, status = log_on_stand_in(script, (), tmp_path)
    step = [each for each in log.steps if each.is_described][-1]
    kernels = [each for each in calls_of(step) if each.name.startswith("triton_")]
    assert [(each.phase, path_of(each), each.caller.source) for each in kernels] == [
        (phase, f"Sequential/{layer}", f"{script}:4")
        for phase, layer in zip([Phase.FORWARD] * 2 + [Phase.BACKWARD] * 2, "0110", strict=True)
    ]
    assert status == 0 and kernels[0].traffic == (32 * 64 * 4,) * 2
    assert all(each.is_compiled for each in (*kernels, *calls_of(step, "aten::mm")))
    assert [each.interruption.call.name for each in step.interruptions] == ["aten::_to_copy"]
