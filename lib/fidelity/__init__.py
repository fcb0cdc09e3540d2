"""The library that Fidelity, an executable book, teaches. Import from its subpackages."""
