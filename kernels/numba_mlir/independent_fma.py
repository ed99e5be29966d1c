"""The same links; the probe asks for more chains."""

from .dependent_fma import asm, controlled, expression, unguarded

__all__ = ["asm", "controlled", "expression", "unguarded"]
