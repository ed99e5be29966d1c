"""What to do about each hazard, in each frontend."""

from xbackend.model.key import FRONTENDS

_REMEDIES = {
    "fp64": {
        "cuda": "write constants as 0.5f, and call the float functions (tanhf, expf)",
        "triton": "cast scalars with .to(tl.float32); torch.compile passes a Python float as float64",
        "numba": "wrap constants and integers in float32(): a bare literal is a float64, as is float32 / int",
    },
    "narrow-access": {
        "cuda": "load through an aligned vector type such as float4",
        "triton": "make sizes and pointers multiples of 16, or load whole blocks without a mask",
        "numba": "load an aligned vector through an @intrinsic, or give each lane one element",
    },
    "spill": {
        "cuda": "raise --maxrregcount, relax __launch_bounds__, or keep fewer values live",
        "triton": "use a smaller block or more num_warps, fewer num_stages, or a higher maxnreg",
        "numba": "raise max_registers, relax launch_bounds, or keep fewer values live",
    },
    "local-array": {
        "cuda": "index it with constants (#pragma unroll), select with comparisons, or use shared memory",
        "triton": "look for a libdevice or inline-PTX call that indexes a table, and select with tl.where",
        "numba": "index cuda.local.array with constants, or use cuda.shared.array",
    },
    "fenced-atomic": {
        "cuda": "use atomicAdd or cuda::memory_order_relaxed, with no __threadfence() before it",
        "triton": 'pass sem="relaxed"; the default is "acq_rel"',
        "numba": "drop the cuda.threadfence() before the atomic",
    },
    "global-atomic": {
        "cuda": "count in a __shared__ copy, and add it to the result once for each block",
        "triton": "count each block with tl.histogram, and add the totals once",
        "numba": "count in a cuda.shared.array, and add it to the result once for each block",
    },
    "contended-atomic": {
        "cuda": "sum in a register, then across the warp with __shfl_down_sync, and let one lane add",
        "triton": "reduce with tl.sum first, and add the one total",
        "numba": "sum in a register, then across the warp with shfl_down_sync, and let one lane add",
    },
    "wide-index": {
        "cuda": "count and divide in unsigned 32 bits, and widen only for the final pointer",
        "triton": "count and divide in tl.int32, and widen only for the final pointer",
        "numba": "cuda.grid() and range() are 64-bit: convert operands with uint32(), and loop with while",
    },
    "negative-index": {
        "cuda": "drop the wrap-around if indices are never negative, and use an unsigned type",
        "triton": "drop the tl.where on the index's sign if indices are never negative",
        "numba": "use an unsigned index array, or convert each index with uint32() or uint64()",
    },
    "uncoalesced": {
        "cuda": "let threadIdx.x walk the contiguous axis; transpose through a shared tile",
        "triton": "let tl.arange walk the contiguous axis, or load a whole 2-D tile and use tl.trans",
        "numba": "let cuda.threadIdx.x walk the last axis; transpose through a cuda.shared.array",
    },
    "bank-conflict": {
        "cuda": "pad each row by one element (tile[32][33]), or swizzle the column with XOR",
        "triton": "the compiler picks this layout: try another block shape or num_warps",
        "numba": "pad each row by one element (cuda.shared.array((32, 33), ...)), or swizzle the column",
    },
    "load-in-timed-region": {
        "cuda": "branch on the loaded value before clock64(), or take a slope between two trip counts",
        "triton": "branch on the loaded value before the clock read, or take a slope between two trip counts",
        "numba": "branch on the loaded value before the clock read, or take a slope between two trip counts",
    },
}


def remedy(rule: str, frontend: str | None) -> str:
    remedies = _REMEDIES[rule]
    if frontend in remedies:
        return remedies[frontend]
    return "\n".join(f"{name}: {remedies[name]}" for name in FRONTENDS)
