"""From cells to Records: planning, workers and storage."""
