"""The judge's side of `compare` and `fusion`: a user's callables on copies of their inputs."""
