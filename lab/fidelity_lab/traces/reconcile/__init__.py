"""Why do two sets of metrics for one run differ? Its scores under every convention."""
