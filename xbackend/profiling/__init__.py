"""The kernels that arbitrary code launches: their order, their device time and their machine code."""
