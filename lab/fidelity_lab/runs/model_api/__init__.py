"""A frozen model that is asked through an API."""
