import os

import pytest

from fidelity_lab.store import cache, pruning
from support import fidelity


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FIDELITY_CACHE", str(tmp_path))


def entry(kind, digit, place=""):
    return cache.cached(f"{kind}/{digit * 24}", lambda x: (x / "a").write_text("a" * 9000), place)


def test_pruning_removes_what_older_code_made_and_nothing_else(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cache, "code_behind", lambda kind: "older")
        old = entry("runs", "1")
    current, mine = entry("runs", "2"), tmp_path / "runs" / "mine"
    mine.mkdir()
    shown = fidelity("cache").stdout
    assert f"The cache is {tmp_path}, and holds 18." in shown and "removes the 9." in shown
    assert old.exists()
    assert "Removed 1 unused, which frees 9." in fidelity("cache", "--prune").stdout
    assert [each.exists() for each in (old, current, mine)] == [False, True, True]


def test_of_the_versions_of_one_thing_only_the_last_used_is_in_use():
    first, second = (entry("chapters", digit, "sums") for digit in "12")
    entry("chapters", "3", "another")
    for folder in (first, second):
        os.utime(folder / cache.ORIGIN, (1, 1))
    entry("chapters", "1", "sums")
    assert [each.folder for each in pruning.survey() if each.unused] == [second]


def test_what_another_installation_uses_stays_until_it_is_gone(tmp_path, monkeypatch):
    (other := tmp_path / "other").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(cache, "code_behind", lambda kind: "theirs")
        patch.setattr(cache, "LIBRARY", other)
        theirs = entry("runs", "1")
    assert pruning.prune(pruning.survey()) == []
    other.rmdir()
    assert [each.folder for each in pruning.prune(pruning.survey())] == [theirs]


def test_an_entry_that_is_being_made_is_left_and_an_abandoned_one_goes(tmp_path):
    (abandoned := tmp_path / "runs" / f"{'1' * 24}.partial").mkdir(parents=True)
    removed = []
    made = cache.cached(
        f"runs/{'2' * 24}", lambda _: removed.extend(pruning.prune(pruning.survey()))
    )
    assert [each.folder for each in removed] == [abandoned] and made.exists()
