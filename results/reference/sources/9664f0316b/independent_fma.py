from ._chains import asm, controlled, expression

__all__ = ["asm", "controlled", "expression"]
