"""SASS and PTX text, read into one instruction type."""
