"""Records of format 1, which hashed their code's bytes together with its packages' versions."""

import itertools
from collections.abc import Iterable

from fidelity_lab.runs.run import Run
from fidelity_lab.store.digests import digest
from fidelity_lab.store.fingerprints import package_versions

RELEASE = "1b79f1a"
"""Stands for the fingerprint of the one release that wrote this format."""
_LIBRARY = "894a025d4b1f3e3d96234f1e"
_WORKBENCH = ["cf14204777bb0eba2cd92d0a", "8b52bec6e9eef3812b52ba62"]
_PACKAGES = ("torch", "transformers", "tokenizers", "peft", "numpy", "gymnasium")


def made_by_its_release(checked_with: object, runs: Iterable[Run]) -> bool:
    """Whether the code was unedited. The packages were today's, or those of one of the runs."""
    candidates = itertools.chain([package_versions()], (run.record["packages"] for run in runs))
    versions = ([str(x.get(name)).partition("+")[0] for name in _PACKAGES] for x in candidates)
    return any(digest([_LIBRARY, each, _WORKBENCH]) == checked_with for each in versions)
