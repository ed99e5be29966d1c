"""Check that a rival's result is right. Probes, `compare` and `fusion` share this one judge."""
