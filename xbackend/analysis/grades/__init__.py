"""Grades of code against an Intent, and the choice of a frontend from many grades."""
