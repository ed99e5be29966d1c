"""Kernels that did not shape the time model, and their launches. To study one, move it to `mending`."""
