"""Finds and runs the CUDA tools, and caches what they make."""
