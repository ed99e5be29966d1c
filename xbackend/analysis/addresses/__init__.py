"""The addresses that a warp's lanes access, and what follows from them."""
