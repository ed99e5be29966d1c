"""The verbs that the package exports. Each imports its heavy parts only when called."""
