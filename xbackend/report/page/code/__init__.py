"""The page's code viewer: source, PTX and SASS, linked line by line."""
