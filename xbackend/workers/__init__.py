"""Worker processes, on this machine or in a cluster. Everything that can crash runs in one."""
