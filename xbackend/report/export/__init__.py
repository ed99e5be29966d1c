"""Results as rows, CSV and JSON, for other programs."""
