"""Is a rival's result right? One judge for probes, `compare` and `fusion`."""
