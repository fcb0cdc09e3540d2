"""Where runs are made: this machine's processes, a Dask cluster, or a model's API."""
