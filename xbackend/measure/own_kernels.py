"""A few small kernels, as PTX for the driver to compile. They run on torch's current stream."""

import ctypes
from functools import cache

import torch

from xbackend.measure.driver import Module, call

SPIN, HOLD = "xbackend_spin", "xbackend_hold"
_PORTABLE_AND_MAPPED = 3
_CHAINS, _DEPTH = 8, 64
FMAS_FOR_EACH_TRIP = _CHAINS * _DEPTH
_READ_THREADS, _READS, _VECTOR_BYTES = 256, 4, 16
# For each type: its registers, and how %a gets a value below 1 from the float32 in %seed.
_FMA_TYPES = {
    "f32": ("f32", "mov.f32 %a, %seed;"),
    "f64": ("f64", "cvt.f64.f32 %a, %seed;"),
    "f16x2": ("b32", ".reg .b16 %half; cvt.rn.f16.f32 %half, %seed; mov.b32 %a, {%half, %half};"),
}


def _fma_kernel(kind: str) -> str:
    register, seeding = _FMA_TYPES[kind]
    seeds = "".join(f"add.{kind} %f{chain + 1}, %f{chain}, %a;\n" for chain in range(_CHAINS - 1))
    links = "".join(f"fma.rn.{kind} %f{chain}, %f{chain}, %a, %a;\n" for chain in range(_CHAINS)) * _DEPTH
    total = "".join(f"add.{kind} %f0, %f0, %f{chain};\n" for chain in range(1, _CHAINS))
    return f"""
.visible .entry xbackend_fma_{kind}(.param .u64 trips, .param .u64 result) {{
  .reg .{register} %f<{_CHAINS}>, %a;
  .reg .f32 %seed;
  .reg .u32 %left, %thread;
  .reg .u64 %out;
  .reg .pred %p;
  ld.param.u32 %left, [trips];
  ld.param.u64 %out, [result];
  mov.u32 %thread, %tid.x;
  cvt.rn.f32.u32 %seed, %thread;
  mul.f32 %seed, %seed, 0.0009;
  {seeding}
  add.{kind} %f0, %a, %a;
  {seeds}
again:
  .pragma "nounroll";
  {links}
  sub.u32 %left, %left, 1;
  setp.ne.u32 %p, %left, 0;
  @%p bra again;
  {total}
  st.global.{register} [%out], %f0;
}}
"""


_LOADS = "".join(
    f"ld.global.v2.u64 {{%low, %high}}, [%at+{step * _READ_THREADS * _VECTOR_BYTES}];\n"
    "xor.b64 %all, %all, %low; xor.b64 %all, %all, %high;\n"
    for step in range(_READS)
)
_PTX = f"""
.version 7.0
.target sm_70
.address_size 64

// Stores how long it ran by the GPU's own clock, unless `elapsed` is null.
.visible .entry {SPIN}(.param .u64 nanoseconds, .param .u64 elapsed) {{
  .reg .u64 %wanted, %out, %start, %now;
  .reg .pred %p;
  mov.u64 %start, %globaltimer;
  ld.param.u64 %wanted, [nanoseconds];
  ld.param.u64 %out, [elapsed];
again:
  mov.u64 %now, %globaltimer;
  sub.u64 %now, %now, %start;
  setp.lt.u64 %p, %now, %wanted;
  @%p bra again;
  setp.ne.u64 %p, %out, 0;
  @%p st.global.u64 [%out], %now;
}}

// Sets `begun`, and then sleeps.
.visible .entry {HOLD}(.param .u64 nanoseconds, .param .u64 begun) {{
  .reg .u64 %wanted, %out, %start, %now;
  .reg .u32 %thread;
  .reg .pred %p;
  mov.u64 %start, %globaltimer;
  ld.param.u64 %wanted, [nanoseconds];
  ld.param.u64 %out, [begun];
  mov.u32 %thread, %tid.x;
  setp.eq.u32 %p, %thread, 0;
  @%p st.volatile.global.u64 [%out], 1;
again:
  nanosleep.u32 20000;
  mov.u64 %now, %globaltimer;
  sub.u64 %now, %now, %start;
  setp.lt.u64 %p, %now, %wanted;
  @%p bra again;
}}

// The store never happens in practice; it keeps the loads alive.
.visible .entry xbackend_read(.param .u64 start) {{
  .reg .u64 %at, %low, %high, %all;
  .reg .u32 %block, %thread;
  .reg .pred %p;
  ld.param.u64 %at, [start];
  mov.u32 %block, %ctaid.x;
  mov.u32 %thread, %tid.x;
  mad.wide.u32 %at, %block, {_READ_THREADS * _READS * _VECTOR_BYTES}, %at;
  mad.wide.u32 %at, %thread, {_VECTOR_BYTES}, %at;
  mov.u64 %all, 0;
  {_LOADS}
  setp.eq.u64 %p, %all, 0x7FF123456789ABCD;
  @%p st.global.u64 [%at], %all;
}}
{"".join(map(_fma_kernel, _FMA_TYPES))}"""


@cache
def _module() -> Module:
    # It makes torch's context this thread's current one.
    torch.cuda.synchronize()
    return Module(_PTX.encode())


def keep_busy(nanoseconds: int, elapsed_address: int = 0) -> None:
    """Launch one thread that waits this long. It touches no cache."""
    _launch(SPIN, 1, 1, nanoseconds, elapsed_address)


def hold(nanoseconds: int, blocks: int, threads: int) -> None:
    """Launch blocks that take up their room for this long, and return once the first of them runs.

    On a shared GPU, a later launch on another stream could otherwise start first.
    """
    begun, ended = _begun(), torch.cuda.Event()
    begun.value = 0
    _launch(HOLD, blocks, threads, nanoseconds, ctypes.addressof(begun))
    ended.record()
    # The event raises if the context is lost meanwhile.
    while not begun.value and not ended.query():
        pass


@cache
def _begun() -> ctypes.c_int64:
    """A word of the host's that a kernel can write. It is never freed, since a late block may still do so."""
    # The driver allocates in the current context, which loading the module sets.
    _module()
    return ctypes.c_int64.from_address(
        call("cuMemHostAlloc", ctypes.sizeof(ctypes.c_int64), _PORTABLE_AND_MAPPED)
    )


def multiply_and_add(kind: str, blocks: int, threads: int, trips: int, result_address: int) -> None:
    """Launch a loop of fused multiply-adds. `kind` is PTX's name for their type."""
    _launch(f"xbackend_fma_{kind}", blocks, threads, trips, result_address)


def read(address: int, size: int) -> None:
    """Read these bytes once, less any that do not fill a block."""
    _launch("xbackend_read", size // (_READ_THREADS * _READS * _VECTOR_BYTES), _READ_THREADS, address)


def _launch(name: str, blocks: int, threads: int, *arguments: int) -> None:
    _module().launch(name, blocks, threads, arguments, torch.cuda.current_stream().cuda_stream)
