"""Where runs are made: this machine's processes, or a Dask cluster."""
