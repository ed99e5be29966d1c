"""Kernels whose misses may be studied to mend the time model, and their launches."""
