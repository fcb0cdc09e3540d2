"""The library that Fidelity, an executable book, teaches. Import from its subpackages."""

from fidelity.released import forward_moved_modules

forward_moved_modules()
