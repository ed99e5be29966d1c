"""From a file or a compiler's output to kernels, or to Nsight Compute's counters."""
