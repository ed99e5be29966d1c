"""Kernels from applications with one hazard each, and their fixes."""
