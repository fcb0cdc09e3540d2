"""The workbench that runs Fidelity's library and prints its book. Import from its subpackages."""

from fidelity_lab.console import show_notes

show_notes()
