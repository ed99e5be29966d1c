"""The difference between two kernels, and which part of it is a regression."""
