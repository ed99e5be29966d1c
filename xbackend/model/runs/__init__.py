"""Data about runs: cells, their records, and what is derived from them."""
