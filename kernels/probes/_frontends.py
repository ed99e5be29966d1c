"""The frontends that the core probes leave out of a plain run, which keeps it short."""

FURTHER = ("gluon", "numba_mlir", "cute")
