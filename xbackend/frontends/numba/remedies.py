"""What to do about each hazard in Numba."""

REMEDIES = {
    "fp64": "wrap constants and integers in float32(): a bare literal is a float64, as is float32 / int",
    "fp64: accumulator": "start the accumulator as float32(0), since a bare 0 or 0.0 makes it a float64",
    "fp64: parameter": "pass the scalar as numpy.float32, or wrap it in float32()",
    "narrow-access": "load an aligned vector through an @intrinsic, or give each lane one element",
    "spill": "raise max_registers, relax launch_bounds, or keep fewer values live",
    "spill: most registers": "a thread has all 255 registers: "
    "keep fewer values live, with a smaller tile a thread",
    "spill: full block": "the block has all of the registers: keep fewer values live, "
    "or launch and bound it with fewer threads",
    "spill: ignored setmaxnreg": "let setmaxnreg take effect: pass lto=True and launch_bounds=(threads, 1) "
    "to cuda.jit, and no debug=True",
    "local-array": "index cuda.local.array with constants, or use cuda.shared.array",
    "parameter-copy": "index a tuple argument with constants, or pass a cuda.to_device array",
    "fenced-atomic": "drop the cuda.threadfence() before the atomic",
    "global-atomic": "count in a cuda.shared.array, and add it to the result once for each block",
    "contended-atomic": "sum in a register, then across the warp with shfl_down_sync, and let one lane add",
    "wide-index": "cuda.grid() and range() are 64-bit: convert operands with uint32(), and loop with while",
    "negative-index": "use an unsigned index array, or convert each index with uint32() or uint64()",
    "uncoalesced": "let cuda.threadIdx.x walk the contiguous axis, the last in C order and the first in "
    "Fortran order; or transpose through a cuda.shared.array",
    "uncoalesced: interleaved": "let cuda.threadIdx.x walk adjacent elements: keep each field or column "
    "in an array of its own",
    "bank-conflict": "pad each row by one element (cuda.shared.array((32, 33), ...)), or swizzle the column",
    "bank-conflict: interleaved": "let adjacent lanes use adjacent words: "
    "index by cuda.threadIdx.x, not a multiple of it",
    "bank-conflict: aligned": "pad each row of the cuda.shared.array by {size} bytes, "
    "or swizzle its {size}-byte pieces",
    "generic-access": "index or slice the cuda.shared.array itself, and do not go through its address",
    "divergent-constant": "copy the table to a cuda.shared.array first, "
    "or pass it as an ordinary device array",
    "operand-layout": "store both operands with K contiguous (A in C order, B in Fortran order)",
    "serialized-wgmma": "issue the wgmmas as one group, "
    "and touch their registers only after the wait that covers them",
    "load-in-timed-region": "branch on the loaded value before the clock read, "
    "or take a slope between two trip counts",
    "divergence": "let whole warps take the same branch: decide by cuda.threadIdx.x // 32 or by block, "
    "or sort the work by its kind first",
    "divergence: loop": "give the lanes of a warp equal trips: sort the work by its length, "
    "or let a warp share one item",
    "division": "multiply by a reciprocal that is computed once",
    "division: integer": "make the divisor a global or a closure's constant, "
    "or take the indices from cuda.grid(2)",
    "division: float": "multiply by a reciprocal that is computed once, or pass fastmath=True",
    "one-element": "let each thread take four elements, a block's width apart, "
    "and load them all before it stores any",
    "few-loads": "load {size} trips' values into variables before using or storing any",
    "low-reuse": "compute a tile of results in each thread, so that a loaded value serves {size} or more",
    "low-reuse: global": "compute a tile of results in each thread, so that a loaded value serves {size} or "
    "more, and stage what a block's threads share in a cuda.shared.array",
    "few-blocks": "spread the loop over about {size} blocks, and combine their sums with cuda.atomic.add "
    "or in a second kernel",
    "small-blocks": "launch blocks of {size} threads, or give each block several rows",
    "low-occupancy": "halve the registers with max_registers or a smaller tile a thread",
    "low-occupancy: shared memory": "halve the cuda.shared.array, or let twice the threads share it",
    "last-wave": "launch a multiple of {size} blocks that share the work evenly, or use smaller tiles",
}
