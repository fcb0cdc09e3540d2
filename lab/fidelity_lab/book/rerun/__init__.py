"""Reruns of a chapter: keeping them, comparing them, and making their pages."""
