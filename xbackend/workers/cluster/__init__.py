"""The same jobs and workers, reached through a Dask cluster. No file system is shared."""
