"""Kernels with one hazard each, and their fixes, which did not shape the prices."""
