"""Each result as GitHub's Markdown."""
