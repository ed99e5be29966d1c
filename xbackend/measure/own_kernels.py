"""Two small kernels, as PTX for the driver to compile. They run on torch's current stream."""

from functools import cache

import torch

from xbackend.measure.driver import Module

SPIN = "xbackend_spin"
_CHAINS, _DEPTH = 8, 64
FMAS_FOR_EACH_TRIP = _CHAINS * _DEPTH
_FMAS = "".join(
    f"fma.rn.f32 %f{chain}, %f{chain}, %a, 0f3F000000;\n" for _ in range(_DEPTH) for chain in range(_CHAINS)
)
_SEEDS = "".join(f"add.f32 %f{chain}, %a, {chain}.0;\n" for chain in range(_CHAINS))
_SUM = "".join(f"add.f32 %f0, %f0, %f{chain};\n" for chain in range(1, _CHAINS))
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

.visible .entry xbackend_fma(.param .u64 trips, .param .u64 result) {{
  .reg .f32 %f<{_CHAINS}>, %a;
  .reg .u32 %left, %thread;
  .reg .u64 %out;
  .reg .pred %p;
  ld.param.u32 %left, [trips];
  ld.param.u64 %out, [result];
  mov.u32 %thread, %tid.x;
  cvt.rn.f32.u32 %a, %thread;
  mul.f32 %a, %a, 0.0009;
  {_SEEDS}
again:
  .pragma "nounroll";
  {_FMAS}
  sub.u32 %left, %left, 1;
  setp.ne.u32 %p, %left, 0;
  @%p bra again;
  {_SUM}
  st.global.f32 [%out], %f0;
}}
"""


@cache
def _module() -> Module:
    # It makes torch's context this thread's current one.
    torch.cuda.synchronize()
    return Module(_PTX.encode())


def keep_busy(nanoseconds: int, elapsed_address: int = 0, blocks: int = 1, threads: int = 1) -> None:
    """Its threads wait, and touch no cache."""
    _module().launch(
        SPIN, blocks, threads, (nanoseconds, elapsed_address), torch.cuda.current_stream().cuda_stream
    )


def multiply_and_add(blocks: int, threads: int, trips: int, result_address: int) -> None:
    _module().launch(
        "xbackend_fma", blocks, threads, (trips, result_address), torch.cuda.current_stream().cuda_stream
    )
