"""What a worker does: compile a cell, judge and time rivals, or read their counters."""
