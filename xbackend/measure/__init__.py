"""Device facts, verification and timing."""
