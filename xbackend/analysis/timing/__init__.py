"""The cycle model and its fit, and what hardware counters point to."""
