"""Run a compiled function's host code without a GPU.

That code works out each launch's grid, parameters and tensor maps. It is linked once more, with callbacks in
place of CUDA's runtime.
"""

import ctypes
import struct
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from xbackend.errors import Unsupported, UserCodeError
from xbackend.frontends.cuda.absent_runtime import callback, callbacks
from xbackend.frontends.cute.compiling import build_of
from xbackend.frontends.cute.private import PRIVATE
from xbackend.frontends.stand_in import current_gpu, function_in
from xbackend.model.code.build import Build
from xbackend.simulating.configuration import Configuration

OnLaunch = Callable[[Build, Configuration, list[bytes]], None]

# The magic number and version, the header's length, and the length of the rest.
_FATBIN_HEADER = struct.Struct("<6xHQ")
_STATIC_SHARED_BYTES = 1
_NOTHING = callback(lambda: None)


class HostCode:
    """One compiled function, loaded for the stand-in GPU in use."""

    def __init__(self, compiled: Any, on_launch: OnLaunch) -> None:
        self._compiled, self._on_launch = compiled, on_launch
        # A handle is a position in one of these, counted from 1.
        self._binaries: list[bytes] = []
        self._kernels: list[Build] = []
        self._engine = PRIVATE.get("Engine")(compiled.ir_module, opt_level=0)
        self._callbacks = self._linked()
        if compiled.has_gpu_module:
            library = ctypes.pointer(c_void_p())
            self._call(self.entry_point("cuda_init"), _addresses(library))
            self._call(self.entry_point("cuda_load_to_device"), _addresses(library, c_int(0)))

    def run(self, addresses: Sequence[Any]) -> None:
        """Call it with a pointer to each of its arguments."""
        self._call(self.entry_point(f"_mlir_ciface_{self._compiled.function_name}"), addresses)

    def entry_point(self, name: str) -> int:
        """The address of a function, in the form that takes a table of pointers to its arguments."""
        return int(self._engine.raw_lookup(name))

    def _call(self, function: int, addresses: Sequence[Any]) -> None:
        status = c_int()
        table = [ctypes.cast(each, c_void_p) for each in (*addresses, *_addresses(status))]
        ctypes.CFUNCTYPE(None, c_void_p)(function)((c_void_p * len(table))(*table))
        if status.value:
            raise current_gpu().refusal or UserCodeError(
                f"the host code of a CuTe function ended with CUDA's error {status.value}"
            )

    def _linked(self) -> list[Any]:
        """Give the engine a callback for each of CUDA's functions that it names."""
        word, number = POINTER(c_size_t), POINTER(c_int)
        own = {
            "_cudaLibraryLoadData": callback(self._load, word, c_size_t),
            "_cudaLibraryGetKernel": callback(self._find, word, c_size_t, c_char_p),
            "_cudaKernelSetAttributeForDevice": _NOTHING,
            "_cuKernelGetAttribute": callback(self._attribute, number, c_int, c_size_t),
        }
        usual = callbacks(self._launch, lambda handle, function: None)
        operations = (each.operation for each in self._compiled.ir_module.body)
        names = [each.attributes["sym_name"].value for each in operations if each.name == "llvm.func"]
        found = {name: own.get(name) or usual(name[1:]) for name in names if name.startswith("_cu")}
        # TVM FFI's entry point would load the library again, and ask why a launch failed.
        found |= {name: _NOTHING for name in names if name.startswith(("cuda_dialect_", "CuteDSLRT_"))}
        for name, function in found.items():
            self._engine.raw_register_runtime(name, ctypes.cast(function, c_void_p))
        return list(found.values())

    def _load(self, handle: Any, start: int) -> None:
        size = sum(_FATBIN_HEADER.unpack(ctypes.string_at(start, _FATBIN_HEADER.size)))
        self._binaries.append(ctypes.string_at(start, size))
        handle[0] = len(self._binaries)

    def _find(self, handle: Any, library: int, name: bytes) -> None:
        binary = self._binaries[library - 1]
        self._kernels.append(build_of(self._compiled, binary, name.decode(), current_gpu().arch))
        handle[0] = len(self._kernels)

    def _attribute(self, out: Any, number: int, kernel: int) -> None:
        if number != _STATIC_SHARED_BYTES:
            raise Unsupported(f"the stand-in GPU does not know a kernel's attribute {number}")
        build = self._kernels[kernel - 1]
        out[0] = function_in(build.cubin, build.kernel).resources.shared_bytes or 0

    def _launch(self, kernel: int, configuration: Configuration, table: int) -> None:
        build = self._kernels[kernel - 1]
        sizes = [each.size for each in function_in(build.cubin, build.kernel).parameters or ()]
        pointers = (c_size_t * len(sizes)).from_address(table)
        self._on_launch(build, configuration, list(map(ctypes.string_at, pointers, sizes)))


def _addresses(*values: Any) -> list[Any]:
    return [ctypes.pointer(each) for each in values]
