"""Launch a backend's cells the ordinary way, and print the code that the driver really loaded for each.

Usage: python -m tests.gpu.loaded_code RUN BACKEND. It is a process of its own: CUPTI takes one client.
"""

import ctypes
import hashlib
import json
import sys
import tempfile
from pathlib import Path

import numpy
import torch
from cuda.pathfinder import load_nvidia_dynamic_lib

import xbackend
from xbackend.frontends.base import Request, probe_compiler
from xbackend.isa.cubin import code_sections
from xbackend.judge.workspace import Workspace
from xbackend.measure.device import find_device
from xbackend.suite import Named, Scalar
from xbackend.suite.loader import Suite

RESOURCE_DOMAIN, MODULE_LOADED = 3, 6
loaded = []


class Module(ctypes.Structure):
    _fields_ = (("id", ctypes.c_uint32), ("size", ctypes.c_size_t), ("cubin", ctypes.c_void_p))


class Resource(ctypes.Structure):
    _fields_ = (("context", ctypes.c_void_p), ("stream", ctypes.c_void_p), ("module", ctypes.POINTER(Module)))


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.POINTER(Resource))
def on_load(user_data, domain, callback, resource):
    module = resource.contents.module.contents
    loaded.append(ctypes.string_at(module.cubin, module.size))


def launch_plainly(name, request, arguments, multiprocessors):
    backend, launch = probe_compiler(name), request.launch
    if name == "numba":
        from numba import cuda

        kernel = cuda.jit(
            launch.kernel.py_func, lto=False, launch_bounds=launch.kernel.targetoptions["launch_bounds"]
        )
        values = [
            numpy.dtype(spec.dtype).type(value) if isinstance(spec, Scalar) else value
            for spec, value in zip(launch.args, arguments, strict=True)
        ]
        kernel[launch.grid_dimensions(multiprocessors), launch.block_dimensions](*values)
        return
    if name == "cuda":
        backend.compile(request)
    # For Triton this is `kernel[grid](...)`, compiled on the spot from the real tensors.
    backend.bind(request, arguments, multiprocessors).call()


def main(run, backend):
    cupti = ctypes.CDLL(load_nvidia_dynamic_lib("cupti").abs_path)
    subscriber = ctypes.c_void_p()
    assert cupti.cuptiSubscribe(ctypes.byref(subscriber), on_load, None) == 0
    assert cupti.cuptiEnableCallback(1, subscriber, RESOURCE_DOMAIN, MODULE_LOADED) == 0
    probe_compiler(backend)
    suite, device, hashes = Suite.open(), find_device(), {}
    for key in (record.key for record in xbackend.open_run(run).records):
        probe = suite.probe(key.probe)
        launch = suite.launch(key)
        workspace = Workspace(probe.tensors(Named(key.parameters)), (), "cuda")
        arguments = [
            each.value if isinstance(each, Scalar) else workspace.tensor(each) for each in launch.args
        ]
        loaded.clear()
        folder = Path(tempfile.mkdtemp(dir=run))
        request = Request(launch, key.arch, suite.kernel_source(backend, key.probe), folder)
        launch_plainly(backend, request, arguments, device.multiprocessors)
        torch.cuda.synchronize()
        sections = [code for cubin in loaded for code in code_sections(cubin).values()]
        hashes[str(key)] = [hashlib.sha256(code).hexdigest() for code in sections]
    cupti.cuptiUnsubscribe(subscriber)
    print(json.dumps(hashes))


if __name__ == "__main__":
    main(*sys.argv[1:])
