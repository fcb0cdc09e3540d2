"""The command that shows the cache, and prunes it."""

from typing import Annotated

import typer


def cache(
    prune: Annotated[bool, typer.Option("--prune", help="Remove what nothing uses.")] = False,
) -> None:
    """Show where the cache is, how large it is, and how much of it nothing uses."""
    from rich.filesize import decimal
    from tabulate import tabulate

    from fidelity_lab.store import pruning
    from fidelity_lab.store.cache import cache_folder

    def size(entries: list[pruning.Entry]) -> str:
        return decimal(sum(entry.size for entry in entries))

    entries = pruning.survey()
    if prune:
        removed = pruning.prune(entries)
        entries = [entry for entry in entries if entry not in removed]
        print(f"Removed {len(removed)} unused, which frees {size(removed)}.")
    print(f"The cache is {cache_folder()}, and holds {size(entries)}.")
    rows = [
        (name, len(held), size(held), size([entry for entry in held if entry.unused]))
        for kind, name in pruning.KINDS.items()
        if (held := [entry for entry in entries if entry.kind == kind])
    ]
    if rows:
        sides = ("left", "right", "right", "right")
        print(tabulate(rows, ("Kind", "Entries", "Size", "Unused"), colalign=sides))
    if unused := [entry for entry in entries if entry.unused]:
        print(f"`fidelity cache --prune` removes the {size(unused)} that nothing uses.")
