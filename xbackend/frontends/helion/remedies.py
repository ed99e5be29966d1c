"""What to do about each hazard in Helion, where most choices are fields of a helion.Config."""

_OTHER_TILE = "the compiler picks this: try other block_sizes, num_warps or indexing"

REMEDIES = {
    "fp64": "convert with .to(torch.float32), and pass no float64 tensor",
    "narrow-access": "make sizes and strides multiples of 16, and keep static_shapes=True",
    "spill": "use smaller block_sizes, more num_warps or fewer num_stages, or set reduction_loops",
    "local-array": "select with torch.where in place of a function that indexes a table",
    "parameter-copy": "pass the values in a tensor, and load the one that is needed",
    "fenced-atomic": 'pass sem="relaxed" to hl.atomic_add',
    "global-atomic": "sum each tile's counts first, and add the totals once",
    "contended-atomic": "sum the tile first, and add the one total",
    "wide-index": "pass index_dtype=torch.int32 to helion.kernel, if every tensor is small enough",
    "negative-index": "drop the torch.where on the index's sign if indices are never negative",
    "uncoalesced": "give the contiguous axis a larger entry in block_sizes",
    "bank-conflict": _OTHER_TILE,
    "generic-access": "in inline PTX, use ld.shared and st.shared on the 32-bit address, with no cvta",
    "divergent-constant": "pass the table as a tensor, and index that",
    "operand-layout": "make K contiguous in both operands: a row-major, and b as b.t().contiguous().t()",
    "serialized-wgmma": "accumulate with torch.addmm or hl.dot(acc=...), and not under a condition",
    "load-in-timed-region": "take a slope between two trip counts",
    "divergence": "sort the data by its kind, or use a function without branches",
    "division": "multiply by a reciprocal that is computed once",
    "division: integer": "fix the divisor with hl.specialize, or turn off flatten_loops",
    "one-element": "raise block_sizes or lower num_warps, until each thread has {size} bytes",
    "few-loads": "use a block {size} times as large, or set range_unroll_factors to {size}",
    "low-reuse": "use larger block_sizes or fewer num_warps; multiply matrices with torch.addmm",
    "few-blocks": "use smaller block_sizes, or tile the reduction over about {size} programs "
    "and combine their sums with hl.atomic_add",
    "small-blocks": "use larger block_sizes, with num_warps for {size} threads",
    "low-occupancy": "use smaller block_sizes, more num_warps or fewer num_stages",
    "last-wave": "choose block_sizes that give a multiple of {size} programs, or a persistent pid_type",
    "unaligned-argument": "pad the size or stride to a multiple of 16, and pass no unaligned slice",
}
