"""`inline_ptx` cannot name a special register, so the clock is read through MLIR."""

from numba_cuda_mlir.compiler import declare_mlir_library

clock = declare_mlir_library("""
func.func private @clock() -> i64 attributes {always_inline} {
  %cycles = llvm.inline_asm has_side_effects "mov.u64 $0, %clock64;", "=l" : () -> i64
  return %cycles : i64
}
""").clock
