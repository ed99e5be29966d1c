"""Chains of dependent instructions, in loops and in straight code."""
