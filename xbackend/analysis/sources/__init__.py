"""What a kernel took to write: the definitions that it is made of, and their inline PTX."""
