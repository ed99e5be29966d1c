"""Control flow and dataflow: blocks, loops, and which instruction feeds which."""
