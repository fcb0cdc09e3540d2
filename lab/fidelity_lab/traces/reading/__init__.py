"""From a file to traces: `files` opens it as a `Table`, and `traces` interprets that."""
