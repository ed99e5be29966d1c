from ._chains import asm, controlled, expression, unguarded

__all__ = ["asm", "controlled", "expression", "unguarded"]
