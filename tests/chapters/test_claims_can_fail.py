"""Take each behaviour out of a copy of the library, and see that its claim's check notices."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from fidelity_lab.places import LIBRARY, WORKBENCH
from fidelity_lab.store.fingerprints import training_code
from support import ROOT

HERE = Path(__file__).parent
REMOVALS = [
    pytest.param(path.stem, removal, id=f"{path.stem}-{removal['claim']}")
    for path in sorted((HERE / "removals").glob("*.yaml"))
    for removal in yaml.safe_load(path.read_text())
]


def test_every_checked_claim_has_a_removal():
    sources = "".join(path.read_text() for path in (ROOT / "chapters").glob("*.py"))
    claimed = set(re.findall(r'page\.claim\(\s*"([\w-]+)"', sources))
    assert claimed == {removal.values[1]["claim"] for removal in REMOVALS}


@pytest.mark.parametrize(("chapter", "removal"), REMOVALS)
def test_the_removal_matches_one_place_in_the_library(chapter, removal):
    assert (LIBRARY / removal["file"]).read_text().count(removal["old"]) == 1


@pytest.mark.skipif(not os.environ.get("FIDELITY_TEST_REMOVALS"), reason="slow: make test-claims")
@pytest.mark.parametrize(("chapter", "removal"), REMOVALS)
def test_the_claim_notices_its_removal(chapter, removal, tmp_path):
    library = shutil.copytree(LIBRARY, tmp_path / "fidelity")
    edited = library / removal["file"]
    edited.write_text(edited.read_text().replace(removal["old"], removal["new"]))
    result = subprocess.run(
        [
            sys.executable,
            HERE / "verdict_of.py",
            chapter,
            removal["claim"],
            json.dumps(training_code()),
        ],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(WORKBENCH.parent)])},
        capture_output=True,
        text=True,
    )
    assert result.stdout.endswith("\nunexpected\n"), result.stdout[-600:] + result.stderr[-3000:]
