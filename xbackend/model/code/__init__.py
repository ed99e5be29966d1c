"""Data about one kernel's code: its shape, its grade and its hazards."""
