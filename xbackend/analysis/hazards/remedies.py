"""What to do about each hazard, in each frontend."""

from collections.abc import Sequence

from xbackend.model.runs.key import FRONTENDS

_REMEDIES = {
    "fp64": {
        "cuda": "write constants as 0.5f, and call the float functions (tanhf, expf)",
        "triton": "cast scalars with .to(tl.float32); torch.compile passes a Python float as float64",
        "numba": "wrap constants and integers in float32(): a bare literal is a float64, as is float32 / int",
    },
    "narrow-access": {
        "cuda": "load through a vector type of {size} bytes, such as {vector}, "
        "from a pointer aligned to that",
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
    "parameter-copy": {
        "cuda": "declare the parameter const __grid_constant__, so that its address can be taken in place",
        "triton": "pass the values in a tensor, and load the one that is needed",
        "numba": "index a tuple argument with constants, or pass a cuda.to_device array",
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
        "numba": "let cuda.threadIdx.x walk the contiguous axis, "
        "the last in C order and the first in Fortran order; or transpose through a cuda.shared.array",
    },
    "bank-conflict": {
        "cuda": "pad each row by one element (tile[32][33]), or swizzle the column with XOR",
        "triton": "the compiler picks this layout: try another block shape or num_warps",
        "numba": "pad each row by one element (cuda.shared.array((32, 33), ...)), or swizzle the column",
    },
    "generic-access": {
        "cuda": "add offsets to the __shared__ pointer itself, and never pass it through an integer; "
        "to align it, work the offset out from __cvta_generic_to_shared",
        "triton": "in inline PTX, use ld.shared and st.shared on the 32-bit address, with no cvta",
        "numba": "index or slice the cuda.shared.array itself, and do not go through its address",
    },
    "divergent-constant": {
        "cuda": "copy the table to __shared__ memory first, "
        "or keep it in global memory and read it with __ldg",
        "triton": "pass the table as a tensor, and read it with tl.load",
        "numba": "copy the table to a cuda.shared.array first, or pass it as an ordinary device array",
    },
    "operand-layout": {
        "cuda": "store both operands with K contiguous (A row-major, B column-major), and copy whole vectors",
        "triton": "make K contiguous in both operands of tl.dot: a row-major, "
        "and b as b.t().contiguous().t()",
        "numba": "store both operands with K contiguous (A in C order, B in Fortran order)",
    },
    "serialized-wgmma": {
        "cuda": "issue the wgmmas as one group, and touch their registers only before wgmma.fence "
        "or after the wgmma.wait_group that covers them",
        "triton": "pass the accumulator straight to tl.dot, "
        "and do not change it under a condition in the loop",
        "numba": "issue the wgmmas as one group, and touch their registers only after the wait "
        "that covers them",
    },
    "load-in-timed-region": {
        "cuda": "branch on the loaded value before clock64(), or take a slope between two trip counts",
        "triton": "branch on the loaded value before the clock read, or take a slope between two trip counts",
        "numba": "branch on the loaded value before the clock read, or take a slope between two trip counts",
    },
}

# By rule and cause, where the usual remedy is not one that the kernel could take.
_BY_CAUSE = {
    ("fp64", "accumulator"): {
        "cuda": "declare the accumulator and other double variables as float",
        "triton": "make the accumulator tl.float32, and drop casts to tl.float64",
        "numba": "start the accumulator as float32(0), since a bare 0 or 0.0 makes it a float64",
    },
    ("fp64", "parameter"): {
        "cuda": "declare the double parameter as float, or cast it once",
        "numba": "pass the scalar as numpy.float32, or wrap it in float32()",
    },
    ("narrow-access", "unmasked"): {
        "triton": "declare the runs with tl.max_contiguous(tl.multiple_of(offsets, N), N), for runs of N "
        "elements, and keep pointers and strides multiples of 16",
    },
    ("spill", "most registers"): {
        "cuda": "a thread has all 255 registers: keep fewer values live, "
        "with a smaller tile or less unrolling",
        "triton": "a thread has all 255 registers: use a smaller block, or spread it over more num_warps",
        "numba": "a thread has all 255 registers: keep fewer values live, with a smaller tile a thread",
    },
    ("spill", "full block"): {
        "cuda": "the block has all of the registers: keep fewer values live, "
        "or launch and bound it with fewer threads",
        "triton": "the block has all of the registers: use a smaller block",
        "numba": "the block has all of the registers: keep fewer values live, "
        "or launch and bound it with fewer threads",
    },
    ("parameter-copy", "changed"): {
        "cuda": "the kernel writes to its copy: keep what changes in variables of its own, "
        "and then declare the parameter const __grid_constant__",
    },
    ("uncoalesced", "interleaved"): {
        "cuda": "let threadIdx.x walk adjacent elements: keep each field in an array of its own, "
        "or load whole vectors",
        "numba": "let cuda.threadIdx.x walk adjacent elements: keep each field or column in an "
        "array of its own",
    },
    ("bank-conflict", "interleaved"): {
        "cuda": "let adjacent lanes use adjacent words: index by threadIdx.x, not a multiple of it, "
        "or keep each field in an array of its own",
        "numba": "let adjacent lanes use adjacent words: index by cuda.threadIdx.x, not a multiple of it",
    },
    ("bank-conflict", "aligned"): {
        "cuda": "pad each row by {size} bytes, which keeps its accesses aligned, "
        "or swizzle its {size}-byte pieces with XOR",
        "numba": "pad each row of the cuda.shared.array by {size} bytes, or swizzle its {size}-byte pieces",
    },
    ("bank-conflict", "bulk"): {
        "cuda": "a tensor copy leaves no padding: set a swizzle in its tensor map, "
        "and index with the same XOR",
    },
    ("serialized-wgmma", "registers"): {
        "cuda": "use a smaller accumulator tile, or give the warpgroup more registers with "
        "fewer threads a block",
        "triton": "use a smaller block for tl.dot, or raise a maxnreg that is set",
    },
    ("serialized-wgmma", "call"): {
        "cuda": "inline every call between wgmma.fence and its wait, drop printf and assert, "
        "and build without -G or -rdc",
        "triton": "drop tl.device_print, tl.device_assert and noinline functions",
    },
    ("serialized-wgmma", "divergence"): {
        "cuda": "give every path its own wgmma.fence and wait, "
        "and branch on a value that __shfl_sync made uniform",
    },
}
_VECTORS = {2: "uchar2", 4: "uchar4 or half2", 8: "float2", 16: "float4"}


def remedy(rule: str, frontend: str | None, causes: Sequence[str] = (), size: int = 0) -> str:
    """For the kernel's frontend, or a line for each if that is not known."""
    if frontend not in FRONTENDS:
        return "\n".join(f"{name}: {remedy(rule, name, causes, size)}" for name in FRONTENDS)
    usual = _REMEDIES[rule][frontend]
    texts = dict.fromkeys(_BY_CAUSE.get((rule, cause), {}).get(frontend, usual) for cause in causes)
    return "; ".join(texts or [usual]).format(size=size, vector=_VECTORS.get(size))
