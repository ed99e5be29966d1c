"""Kernels with one hazard each, and their fixes."""
