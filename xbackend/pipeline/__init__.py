"""From a request to stored results: planning, executing, resuming and storing."""
