"""What to do about each hazard in Gluon. Where no layout is involved, Triton's remedy holds."""

from xbackend.frontends.triton.remedies import REMEDIES as IN_TRITON

_WIDE_LAYOUT = "give the layout 16 bytes of size_per_thread along the contiguous axis"

REMEDIES = {rule: text.replace("tl.", "gl.") for rule, text in IN_TRITON.items()} | {
    "narrow-access": f"{_WIDE_LAYOUT}; make sizes and pointers multiples of 16, or load without a mask",
    "narrow-access: unmasked": f"{_WIDE_LAYOUT}, and keep pointers and strides multiples of 16",
    "spill": "use a smaller tile or a layout over more warps, or raise maxnreg or the partition's registers",
    "spill: most registers": "a thread has all 255 registers: "
    "use a smaller tile, or a layout that spreads it over more warps",
    "uncoalesced": "put the contiguous axis first in the layout's order, with threads_per_warp along it "
    "and at most 16 bytes of size_per_thread; gl.convert_layout gives the rest another layout",
    "bank-conflict": "give your buffer a SwizzledSharedLayout or NVMMASharedLayout, and check it with "
    "gl.bank_conflicts; where the compiler makes the buffer, try another layout for the tensor",
    "operand-layout": "make K contiguous in both operands' shared buffers, and pass b.permute((1, 0))",
    "serialized-wgmma": "call warpgroup_mma with is_async=True, "
    "and touch the accumulator only after warpgroup_mma_wait",
    "serialized-wgmma: registers": "use a smaller accumulator, or give its partition more registers",
    "one-element": "raise the block's size and the layout's size_per_thread, "
    "until each thread has {size} bytes",
    "few-loads": "use a block {size} times as large, "
    "or load {size} blocks in a gl.static_range before using any",
    "low-reuse": "give each thread a larger tile of the result with size_per_thread; "
    "multiply matrices with warpgroup_mma or mma_v2, in TF32 or 16 bits if that is exact enough",
    "low-occupancy: shared memory": "allocate fewer or smaller buffers with gl.allocate_shared_memory",
}
