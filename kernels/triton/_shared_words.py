"""Triton has no shared arrays, so these declare and reach one in PTX. Addresses count bytes."""

import triton
import triton.language as tl


@triton.jit
def declare_words(COUNT: tl.constexpr) -> tl.tensor:
    """The array's address. A kernel can declare one."""
    asm: tl.constexpr = f".shared .align 16 .b32 shared_words[{COUNT}]; mov.u32 $0, shared_words;"
    return tl.inline_asm_elementwise(asm, "=r", [], tl.int32, is_pure=False, pack=1)


@triton.jit
def write_word(address: tl.tensor, value: tl.tensor) -> None:
    asm: tl.constexpr = "st.shared.u32 [$1], $2; mov.u32 $0, 0;"
    tl.inline_asm_elementwise(asm, "=r,r,r", [address, value], tl.int32, is_pure=False, pack=1)


@triton.jit
def read_word(address: tl.tensor) -> tl.tensor:
    return tl.inline_asm_elementwise(
        "ld.shared.u32 $0, [$1];", "=r,r", [address], tl.int32, is_pure=False, pack=1
    )


@triton.jit
def add_to_word(address: tl.tensor, amounts: tl.tensor) -> None:
    asm: tl.constexpr = "red.shared.add.u32 [$1], $2; mov.u32 $0, 0;"
    tl.inline_asm_elementwise(asm, "=r,r,r", [address, amounts], tl.int32, is_pure=False, pack=1)
