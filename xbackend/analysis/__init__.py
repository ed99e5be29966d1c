"""Pure functions from instructions to shapes and grades."""
