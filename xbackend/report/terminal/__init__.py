"""Each result as text for a terminal or a notebook."""
