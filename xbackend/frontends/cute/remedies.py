"""What to do about each hazard in CuTe DSL."""

_ALIGNED = "pass assumed_align=16 to from_dlpack or make_ptr, and a divisibility for each dynamic stride"

REMEDIES = {
    "fp64": "convert with cutlass.Float32(), and annotate scalar parameters as cutlass.Float32",
    "fp64: accumulator": "make the accumulator cutlass.Float32",
    "narrow-access": f"copy a thread's adjacent elements as one slice, with load() or cute.copy; {_ALIGNED}",
    "spill": "lower min_blocks_per_mp in the launch, or keep smaller fragments",
    "spill: most registers": "a thread has all 255 registers: give it a smaller part of the tile",
    "spill: full block": "the block has all of the registers: use a smaller tile, or launch fewer threads",
    "local-array": "index a register tensor with constants, in a loop over cutlass.range_constexpr",
    "parameter-copy": "index the parameter with constants, or pass the values in a tensor",
    "fenced-atomic": 'pass sem="relaxed" to the atomic, and drop the fence before it',
    "global-atomic": "count in a tensor from SmemAllocator, and add it to the result once for each block",
    "contended-atomic": "sum in a register, then with cute.arch.warp_reduction_sum, and let one lane add",
    "wide-index": "count and divide in cutlass.Int32, pass use_32bit_stride=True to from_dlpack, "
    "and widen only for the pointer",
    "negative-index": "drop the test of the index's sign if indices are never negative",
    "uncoalesced": "order the thread layout so that adjacent threads walk the mode of stride 1, "
    "or transpose through shared memory",
    "uncoalesced: interleaved": "give each thread at most 16 adjacent bytes in the value layout, "
    "and repeat the tiled copy for the rest",
    "bank-conflict": "compose the shared layout with cute.make_swizzle, or pad its stride by one element",
    "bank-conflict: aligned": "pad the shared layout's stride by {size} bytes, "
    "or swizzle its {size}-byte pieces with cute.make_swizzle",
    "generic-access": "pass cutlass.AddressSpace.gmem to make_ptr, and give from_dlpack a CUDA tensor",
    "divergent-constant": "pass the table as a tensor, or copy it to shared memory first",
    "operand-layout": "make both operands K-major",
    "serialized-wgmma": "issue cute.gemm between warpgroup.fence() and warpgroup.commit_group(), "
    "and touch the accumulator only after warpgroup.wait_group()",
    "serialized-wgmma: registers": "use a smaller accumulator, or give the consumers more registers",
    "serialized-wgmma: call": "drop cute.printf, and compile without --enable-assertions",
    "load-in-timed-region": "branch on the loaded value before the clock read, "
    "or take a slope between two trip counts",
    "divergence": "let whole warps take the same branch: decide by cute.arch.warp_idx() or by block, "
    "or sort the work by its kind first",
    "divergence: loop": "give the lanes of a warp equal trips: sort the work by its length, "
    "or let a warp share one item",
    "division": "multiply by a reciprocal that is computed once",
    "division: integer": "make the divisor a static shape or a cutlass.Constexpr, "
    "or index with a coordinate for each mode, and not with one number",
    "division: float": "multiply by a reciprocal that is computed once, as with cute.arch.rcp_approx",
    "one-element": f"give each thread {{size}} bytes in the value layout; {_ALIGNED}",
    "few-loads": "copy {size} trips' values into a register tensor before using or storing any",
    "low-reuse": "give each thread a tile of results, so that a loaded value serves {size} or more; "
    "multiply matrices with cute.gemm and a tensor-core atom",
    "few-blocks": "spread the loop over about {size} blocks, and combine their sums "
    "with cute.arch.atomic_add or in a second kernel",
    "small-blocks": "launch blocks of {size} threads, or give each block several rows",
    "low-occupancy": "halve the registers with min_blocks_per_mp in the launch, or with smaller fragments",
    "low-occupancy: shared memory": "use fewer stages or a smaller tile, or let twice the threads share it",
    "last-wave": "launch a multiple of {size} blocks that loop over the tiles, or use smaller tiles",
}
