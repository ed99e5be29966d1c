import functools
import inspect
import math
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import triton

import xbackend
from tests import user_kernels
from tests.helpers import environment, exhaustive
from tests.launchers import imported, line_of
from tests.launchers.cases import CASES, arrays, launcher, tensors
from xbackend.errors import Unsupported
from xbackend.frontends.library import private as torch_names
from xbackend.frontends.numba import private as numba_names
from xbackend.frontends.triton import private as triton_names

QUICK = ("axpy", "scale", "scale_on_a_stream")


@pytest.mark.parametrize("name", [*QUICK, *exhaustive(*(name for name in CASES if name not in QUICK))])
def test_a_launcher_gives_its_result_and_no_fault(name):
    _, inputs, reference = CASES[name]
    found = xbackend.simulate(launcher(name), *inputs())
    torch.testing.assert_close(found.result, reference(*inputs()), atol=1e-4, rtol=1e-4)
    assert (found.faults, found.sampled) == ((), False)
    assert found.instructions == sum(each.instructions for each in found.launches) > 0


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["rms_norm", "add_one_by_tiles", "transpose"])
def test_another_gpu_gets_its_own_code_and_sizes(name):
    _, inputs, reference = CASES[name]
    found = xbackend.simulate(launcher(name), *inputs(), gpu="a100")
    torch.testing.assert_close(found.result, reference(*inputs()), atol=1e-4, rtol=1e-4)
    assert {each.arch for each in found.launches} == {"sm_80"}
    assert name != "rms_norm" or found.launches[1].launch.grid == (108, 1, 1)


def test_a_configured_kernel_writes_into_the_callers_arrays():
    (x,), out = tensors(300), torch.zeros(300)
    with pytest.warns(Warning, match="Grid size"):
        configured = imported("with_numba").scale_kernel[3, 128]
    found = xbackend.simulate(configured, x.numpy(), out, 2.0)
    assert torch.equal(out, 2 * x) and found.result is None
    assert f"with_numba.py:{line_of('with_numba', 'the store')}" in {
        each.source for each in found.launches[0].by_line
    }


def test_a_fault_names_its_line_and_argument_and_is_raised_outside_simulate():
    x, y = tensors(1000, 1000)
    (fault, *_) = xbackend.simulate(launcher("axpy"), x, y, masked=False).faults
    assert (fault.kind, fault.source) == (
        "out-of-bounds",
        f"with_triton.py:{line_of('with_triton', 'the store')}",
    )
    assert fault.block == (3, 0, 0) and " of out," in fault.message
    with (
        pytest.raises(xbackend.UserCodeError, match=r"axpy_kernel has a fault.*out-of-bounds"),
        xbackend.stand_in(),
    ):
        launcher("axpy")(x, y, masked=False)


def test_an_error_after_a_fault_tells_of_both():
    def failing(x):
        launcher("axpy")(x, x, masked=False)
        raise KeyError("mine")

    with pytest.raises(
        xbackend.UserCodeError, match=r"(?s)test_stand_in.py:\d+: KeyError.*Before that, axpy_kernel"
    ):
        xbackend.simulate(failing, *tensors(1000))


@pytest.mark.exhaustive
def test_sampling_only_counts():
    small, large = (torch.empty(size) for size in (1 << 12, 1 << 26))
    whole, sampled = (xbackend.simulate(launcher("axpy"), x, x, sample=True) for x in (small, large))
    assert (whole.sampled, sampled.sampled) == (False, True)
    assert sampled.global_sectors == whole.global_sectors << 14 == 3 * large.nbytes // 32


def test_moves_copy_where_real_ones_would():
    def moves(host):
        on_gpu = host.cuda()
        before = on_gpu.cpu()
        imported("with_triton").axpy_kernel[(4,)](on_gpu, on_gpu, on_gpu, 2.0, 1000, 256)
        assert on_gpu.cuda() is on_gpu and on_gpu.to(host.device) is on_gpu
        assert (on_gpu.is_cuda, on_gpu.get_device(), before.is_cuda, before.device.type) == (
            True,
            0,
            False,
            "cpu",
        )
        return before, on_gpu

    (x,) = tensors(1000)
    before, after = xbackend.simulate(moves, given := x.clone()).result
    assert torch.equal(given, x) and torch.equal(before, x) and torch.allclose(after, 3 * x)


def test_torch_answers_for_the_wanted_gpu():
    from numba import cuda

    with pytest.warns(UserWarning, match="no clock"), xbackend.stand_in("rtx 4090"):
        assert (
            torch.cuda.is_available()
            and cuda.is_available()
            and len(cuda.gpus) == torch.cuda.device_count() == 1
        )
        assert (
            torch.cuda.get_device_capability("cuda:0")
            == cuda.get_current_device().compute_capability
            == (8, 9)
        )
        assert triton.runtime.driver.active.get_current_target().arch == 89
        assert torch.cuda.get_device_properties(0).multi_processor_count == 128
        with torch.cuda.stream(torch.cuda.Stream()), torch.device("cuda"), torch.autocast("cuda"):
            layer = torch.nn.Linear(4, 4).to("cuda")
            x = torch.randn(4, device="cuda", generator=torch.Generator("cuda").manual_seed(0))
            assert (layer(x).dtype, layer.weight.is_cuda, torch.is_autocast_enabled()) == (
                torch.float16,
                True,
                True,
            )
        assert math.isnan(triton.testing.do_bench(lambda: None))
        assert xbackend.simulate(launcher("scale"), *arrays(8)).launches[0].arch == "sm_89"


def test_a_half_precision_layer_norm_sums_its_gradients_as_a_gpu_does():
    x, given = (each.half() for each in tensors((4000, 16), (4000, 16)))
    with xbackend.stand_in():
        (layer := torch.nn.LayerNorm(16).half())(x).backward(given)
    torch.testing.assert_close(layer.bias.grad, given.float().sum(0).half())


def test_every_patch_is_undone_even_after_an_error():
    def state():
        tables = (each.PRIVATE for each in (torch_names, triton_names, numba_names))
        names = [
            inspect.getattr_static(*table.locate(name), None) for table in tables for name in table.places
        ]
        answers = (torch.cuda.is_available(), torch.ones(1).device, type(torch), type(torch.cuda))
        return names, answers, list(sys.meta_path), dict(vars(triton.runtime.driver))

    def keeping():
        kept.append(torch.cuda.device_count)
        raise ValueError

    launcher("scale")
    before, kept = state(), []
    with pytest.raises(xbackend.UserCodeError):
        xbackend.simulate(keeping)
    assert state() == before and kept[0]() == torch.cuda.device_count()


@pytest.mark.exhaustive
def test_an_autotuner_compiles_only_up_to_its_first_candidate_that_fits_and_remembers_nothing():
    tuner, remembered = (kernel := imported("with_triton").count_kernel), dict(kernel.cache)
    found = xbackend.simulate(lambda x: [launcher("count_positive")(x) for _ in range(2)], *tensors(555))
    assert [each.launch.grid for each in found.launches] == [(5, 1, 1)] * 2
    assert "BLOCK=128" in found.notes[-1] and tuner.cache == remembered


@pytest.mark.exhaustive
def test_a_debug_kernel_calls_other_sections_and_raises_its_error():
    kernel, x = imported("with_numba").root_kernel, np.array([4.0, 9.0])
    assert not xbackend.simulate(kernel.forall(2, 2), x).faults and list(x) == [2, 3]
    with pytest.raises(xbackend.UserCodeError, match="ValueError: a negative number"):
        xbackend.simulate(kernel.forall(2, 2), -x)


def test_a_device_array_outlives_the_stand_in():
    from numba import cuda

    def scaled(x):
        imported("with_numba").scale_kernel.forall(len(x))(x, out := cuda.device_array_like(x), 2.0)
        assert torch.as_tensor(out, device="cuda").tolist() == out[:].copy_to_host().tolist()
        return out

    (x,) = arrays(50)
    assert np.array_equal(xbackend.simulate(scaled, x).result.copy_to_host(), 2 * x)


def catching_a_graph(x):
    try:
        torch.cuda.CUDAGraph()
    except Exception:
        return launcher("axpy")(x, x)


@pytest.mark.parametrize(
    ("function", "keywords", "error", "message"),
    [
        (torch.sin, {}, xbackend.UsageError, "sin launched no kernel"),
        (3, {}, xbackend.UsageError, "int cannot be called"),
        (catching_a_graph, {}, Unsupported, "CUDA graph"),
        (torch.sin, {"gpu": "voodoo"}, xbackend.UsageError, "voodoo"),
        (torch.sin, {"gpu": "a100", "arch": "sm_90"}, xbackend.UsageError, "differ"),
    ],
)
def test_what_cannot_be_simulated_is_an_error(function, keywords, error, message):
    with pytest.raises(error, match=message):
        xbackend.simulate(function, *tensors(1000), **keywords)


def test_a_kernel_needs_its_grid_and_cpu_tensors():
    kernel, x = imported("with_triton").axpy_kernel, torch.empty(1000, device="meta")
    with pytest.raises(xbackend.UsageError, match="needs its grid"):
        xbackend.simulate(kernel, x)
    with pytest.raises(xbackend.UsageError, match="x is on the device meta"):
        xbackend.simulate(kernel[(4,)], x, x, x, 2.0, 1000, 256)


@pytest.mark.exhaustive
def test_a_library_faults_on_its_own_line_and_an_unknown_call_is_an_error():
    own = imported("with_ctypes")
    found = xbackend.simulate(own.quintuple, *tensors(1000), extra=1)
    assert {(each.kind, each.source) for each in found.faults} == {("out-of-bounds", "library.cu:4")}
    with pytest.raises(Unsupported, match="cudaGraphCreate"):
        xbackend.simulate(lambda: own.library().make_graph())


@pytest.mark.exhaustive
def test_a_stripped_library_is_named_as_the_cause():
    """In a process of its own: the library stays loaded, and every later simulation would note it."""
    code = (
        "import xbackend\n"
        "from tests.launchers import imported\n"
        "xbackend.simulate(imported('with_ctypes').library, '-Xlinker=-s')"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment())
    assert re.search("UsageError: .*not stripped", done.stderr), done.stderr


@pytest.mark.exhaustive
def test_compilers_that_the_callable_imports_are_patched_then():
    code = (
        "import sys, xbackend, numpy\n"
        "def run():\n"
        "    from tests.launchers import with_numba\n"
        "    assert 'torch' not in sys.modules\n"
        "    from tests.launchers import with_triton\n"
        "    x = with_triton.torch.from_numpy(with_numba.scale(numpy.ones(5, 'float32')))\n"
        "    return with_triton.axpy(x, x).tolist()\n"
        "print(xbackend.simulate(run).result)"
    )
    done = subprocess.run([sys.executable, "-c", code], env=environment(), capture_output=True, text=True)
    assert done.stdout == f"{[9.0] * 5}\n", done.stderr


@pytest.mark.exhaustive
def test_inspect_reads_each_launched_kernel_and_executes_none():
    def twice(x, weight):
        return [launcher("rms_norm")(x[:rows], weight) for rows in (4096, 1 << 16)]

    x, weight = torch.empty(1 << 16, 72, device="meta"), torch.empty(72, device="meta")
    forward, backward = xbackend.inspect(twice, x, weight, arch="sm_90").kernels
    assert (forward.label, forward.origin, forward.launch.grid) == (
        "norm_forward BLOCK=128",
        "triton",
        (1 << 16, 1, 1),
    )
    assert [(each.grid[0], each.count) for each in backward.launches] == [(132, 2)]
    assert backward.resources.spill_store_bytes == 0 and 72 in backward.launch.arguments
    x, row = torch.empty(2, 72), torch.empty(2)
    alone = xbackend.inspect(imported("with_triton").norm_forward, x, x, x, row, 72, 128, arch="sm_90")
    assert alone.kernel.code_sha256 == forward.code_sha256


@pytest.mark.parametrize(("library", "has_log"), [("libdevice", True), ("own", False)])
def test_a_cached_triton_kernel_is_inspected_after_its_library_has_moved(library, has_log, tmp_path):
    original = Path(triton.__file__).parent / "backends/nvidia/lib/libdevice.10.bc"
    kernel, x, row = imported("with_triton").norm_forward, torch.empty(2, 72), torch.empty(2)

    def launching_with(path):
        shutil.copy(original, path)
        return lambda: kernel[(2,)](x, x, x, row, 72, 256, extern_libs={library: str(path)})

    xbackend.simulate(launching_with(tmp_path / "first.bc"))
    (tmp_path / "first.bc").unlink()
    found = xbackend.inspect(launching_with(tmp_path / "second.bc")).kernel
    assert found.label == "norm_forward BLOCK=256"
    assert (found.resources.spill_store_bytes is not None) == has_log


def test_inspect_simulates_a_callable_that_needs_its_results():
    def checking(x):
        assert launcher("scale")(x)[0] == 3

    found = xbackend.inspect(functools.partial(checking), np.ones(4, np.float32))
    assert (found.kernel.origin, found.title) == ("numba", "checking") and "called again" in found.notes[-1]


@pytest.mark.exhaustive
def test_a_kernel_that_triton_cached_from_another_file_shows_its_own_lines(tmp_path):
    text = "import triton\nimport triton.language as tl\n@triton.jit\ndef moved(x):\n    tl.store(x + 9, 1)\n"
    for name in ("first.py", "second.py"):
        (tmp_path / name).write_text(text)
        (launch,) = xbackend.simulate(
            runpy.run_path(str(tmp_path / name))["moved"][(1,)], torch.zeros(4)
        ).launches
        assert launch.quoted_lines[f"{name}:5"] == "tl.store(x + 9, 1)"
        (tmp_path / name).unlink()


@pytest.mark.exhaustive
def test_a_kernel_is_read_with_the_ptxas_that_built_it(tmp_path, monkeypatch):
    """Inductor names its own ptxas only while it compiles, and the kernel is built again for its report."""
    calls, own = tmp_path / "calls", tmp_path / "ptxas"
    usual = triton_names.PRIVATE.get("find_ptxas")(90).path
    own.write_text(f'#!/bin/sh\necho "$@" >>{calls}\nexec {usual} "$@"\n')
    own.chmod(0o755)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))

    def launch(x):
        with monkeypatch.context() as while_compiling:
            for name in ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"):
                while_compiling.setenv(name, str(own))
            user_kernels.double[(1,)](x, x, len(x), BLOCK=2048)

    xbackend.inspect(launch, torch.zeros(2048), arch="sm_90")
    assert calls.read_text().count("--gpu-name") == 2


@pytest.mark.exhaustive
def test_options_that_need_a_clock_are_dropped_wherever_they_were_set():
    a, b = torch.randn(2, 32, 32)
    compiled = torch.compile(lambda a, b: (a @ b).relu(), options={"benchmark_fusion": True})
    with torch._inductor.config.patch(max_autotune=True):
        found = xbackend.simulate(compiled, a, b)
    torch.testing.assert_close(found.result, (a @ b).relu())
    assert sum("ran without max_autotune, benchmark_fusion;" in each for each in found.notes) == 1
