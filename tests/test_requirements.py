from importlib.metadata import distributions

import pytest
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from support import ROOT

LINES = (ROOT / "requirements.txt").read_text(encoding="utf-8").splitlines()
PINS = dict(line.split("==") for line in LINES if line and not line.startswith("#"))
# Debian 12 has 3.11.2.
PYTHONS = ["3.11.0", "3.11.1", "3.11.2", "3.12.0", "3.13.0", "3.14.0", "3.14.2"]


def test_every_pin_admits_the_pythons_that_the_readme_promises():
    pins = {canonicalize_name(name): version for name, version in PINS.items()}
    needs = {
        each["Name"]: SpecifierSet(each.get("Requires-Python", ""))
        for each in (distribution.metadata for distribution in distributions())
        if pins.get(canonicalize_name(each["Name"])) == each["Version"].partition("+")[0]
    }
    if not needs:
        pytest.skip("none of the pinned versions is installed")
    assert [(name, v) for name, need in needs.items() for v in PYTHONS if v not in need] == []


@pytest.mark.parametrize("page", ["README.md", "book/manual/commands.md"])
def test_the_command_for_a_cpu_only_torch_names_the_pin(page):
    assert f"install torch=={PINS['torch']} " in (ROOT / page).read_text(encoding="utf-8")
