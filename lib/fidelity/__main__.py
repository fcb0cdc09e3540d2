"""`python -m fidelity` runs the installed command, where that is not on the PATH."""

from importlib.metadata import entry_points

if __name__ == "__main__":
    entry_points(group="console_scripts")["fidelity"].load()()
