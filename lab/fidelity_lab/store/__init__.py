"""Fingerprints, the cache, and writes that lose nothing."""
