"""What to do about each hazard in CUDA C++."""

REMEDIES = {
    "fp64": "write constants as 0.5f, and call the float functions (tanhf, expf)",
    "fp64: accumulator": "declare the accumulator and other double variables as float",
    "fp64: parameter": "declare the double parameter as float, or cast it once",
    "narrow-access": "load through a vector type of {size} bytes, "
    "such as {vector}, from a pointer aligned to that",
    "spill": "raise --maxrregcount, relax __launch_bounds__, or keep fewer values live",
    "spill: most registers": "a thread has all 255 registers: keep fewer values live, "
    "with a smaller tile or less unrolling",
    "spill: full block": "the block has all of the registers: keep fewer values live, "
    "or launch and bound it with fewer threads",
    "spill: ignored setmaxnreg": "let setmaxnreg take effect: give the kernel __launch_bounds__(threads, 1), "
    "inline its calls, and build it without -rdc and -G",
    "local-array": "index it with constants (#pragma unroll), select with comparisons, or use shared memory",
    "parameter-copy": "declare the parameter const __grid_constant__, "
    "so that its address can be taken in place",
    "parameter-copy: changed": "the kernel writes to its copy: keep what changes in variables of its own,"
    " and then declare the parameter const __grid_constant__",
    "fenced-atomic": "use atomicAdd or cuda::memory_order_relaxed, with no __threadfence() before it",
    "global-atomic": "count in a __shared__ copy, and add it to the result once for each block",
    "contended-atomic": "sum in a register, then across the warp with __shfl_down_sync, and let one lane add",
    "wide-index": "count and divide in unsigned 32 bits, and widen only for the final pointer",
    "negative-index": "drop the wrap-around if indices are never negative, and use an unsigned type",
    "uncoalesced": "let threadIdx.x walk the contiguous axis; transpose through a shared tile",
    "uncoalesced: interleaved": "let threadIdx.x walk adjacent elements: keep each field in an array of "
    "its own, or load whole vectors",
    "bank-conflict": "pad each row by one element (tile[32][33]), or swizzle the column with XOR",
    "bank-conflict: interleaved": "let adjacent lanes use adjacent words: index by threadIdx.x, not a "
    "multiple of it, or keep each field in an array of its own",
    "bank-conflict: aligned": "pad each row by {size} bytes, which keeps its accesses aligned, or swizzle"
    " its {size}-byte pieces with XOR",
    "bank-conflict: bulk": "a tensor copy leaves no padding: "
    "set a swizzle in its tensor map, and index with the same XOR",
    "generic-access": "add offsets to the __shared__ pointer itself, and never pass it through an "
    "integer; to align it, work the offset out from __cvta_generic_to_shared",
    "divergent-constant": "copy the table to __shared__ memory first, "
    "or keep it in global memory and read it with __ldg",
    "operand-layout": "store both operands with K contiguous (A row-major, "
    "B column-major), and copy whole vectors",
    "serialized-wgmma": "issue the wgmmas as one group, and touch their registers only before wgmma.fence"
    " or after the wgmma.wait_group that covers them",
    "serialized-wgmma: registers": "use a smaller accumulator tile, or give the warpgroup more registers "
    "with fewer threads a block",
    "serialized-wgmma: call": "inline every call between wgmma.fence and its wait, drop printf and "
    "assert, and build without -G or -rdc",
    "serialized-wgmma: divergence": "give every path its own wgmma.fence and wait, and branch on a value "
    "that __shfl_sync made uniform",
    "load-in-timed-region": "branch on the loaded value before clock64(), "
    "or take a slope between two trip counts",
    "divergence": "let whole warps take the same branch: decide by threadIdx.x / 32 or by block, "
    "or sort the work by its kind first",
    "divergence: loop": "give the lanes of a warp equal trips: sort the work by its length, "
    "or let a warp share one item",
    "division": "multiply by a reciprocal that is computed once",
    "division: integer": "make the divisor a template parameter or a power of two, take the index from "
    "blockIdx.y, or pass a multiplier and a shift for it",
    "division: float": "multiply by a reciprocal that is computed once, "
    "or use __fdividef if two ulps of error will do",
    "one-element": "let each thread load and store {size} bytes through a vector type, such as {vector}",
    "few-loads": "load {size} trips' values before using any: unroll, mark the pointers __restrict__, "
    "or load vectors",
    "low-reuse": "compute a tile of results in each thread, so that a loaded value serves {size} or more",
    "low-reuse: global": "compute a tile of results in each thread, so that a loaded value serves {size} or "
    "more, and stage what a block's threads share in __shared__ memory",
    "few-blocks": "spread the loop over about {size} blocks, and combine their sums with atomicAdd "
    "or in a second kernel",
    "small-blocks": "launch blocks of {size} threads, or give each block several rows",
    "low-occupancy": "halve the registers with __launch_bounds__ or a smaller tile a thread",
    "low-occupancy: shared memory": "halve the block's shared memory, or let twice the threads share it",
    "last-wave": "launch a multiple of {size} blocks that share the work evenly, or use smaller tiles",
}
