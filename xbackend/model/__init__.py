"""Plain data, and its JSON form."""
