"""What a loop needs to time itself."""

from typing import Any

import triton
import triton.language as tl


@triton.jit
def clock() -> tl.tensor:
    return tl.inline_asm_elementwise("mov.u64 $0, %clock64;", "=l", [], tl.int64, is_pure=False, pack=1)


@tl.core.builtin
def keep_loop_rolled(_semantic: Any = None) -> None:
    """Call it first in the loop. loop_unroll_factor=1 does not reach ptxas.

    ptxas ignores the pragma after a label, which inlining a jit function would put there, and before a
    dead instruction. So this is a builtin, and its result stays unwritten.
    """
    pragma = '.pragma "nounroll"; // $0'
    tl.inline_asm_elementwise(pragma, "=r", [], tl.int32, is_pure=False, pack=1, _semantic=_semantic)
