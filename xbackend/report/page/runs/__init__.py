"""The page's views of stored runs."""
