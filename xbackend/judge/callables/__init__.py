"""Judge a user's callables for `compare` and `fusion`, on copies of their inputs."""
