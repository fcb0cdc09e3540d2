import shutil
import subprocess
import sys
import threading
import time

import pytest

from fidelity.errors import UserError
from fidelity_lab.store import cache, fingerprints
from fidelity_lab.store.digests import folder_digests


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FIDELITY_CACHE", str(tmp_path / "cache"))


class Maker:
    calls = 0

    def __call__(self, folder):
        self.calls += 1
        (folder / "answer").write_text("42")


def test_an_entry_is_made_once():
    make = Maker()
    assert cache.cached("a/key", make) == cache.cached("a/key", make)
    assert make.calls == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "answer").write_text("43"),
        lambda folder: (folder / "answer").unlink(),
        lambda folder: (folder / ".contents.json").write_text("{"),
        shutil.rmtree,
    ],
)
def test_a_damaged_entry_is_made_again(damage):
    make = Maker()
    damage(cache.cached("a/key", make))
    assert (cache.cached("a/key", make) / "answer").read_text() == "42"
    assert make.calls == 2


def test_an_entry_that_was_begun_too_early_is_made_again_once():
    make = Maker()
    cache.cached("a/key", make)
    since = time.time()
    assert cache.lookup("a/key", since) is None
    for _ in range(2):
        cache.cached("a/key", make, since=since)
    assert make.calls == 2


def test_a_failure_leaves_no_entry():
    def fail(folder):
        (folder / "half").write_text("")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.cached("a/key", fail)
    assert list((cache.cache_folder() / "a").iterdir()) == []


def test_a_killed_maker_blocks_nobody():
    die = "lambda folder: ((folder / 'half').touch(), os._exit(9))"
    code = f"import os; from fidelity_lab.store.cache import cached; cached('a/key', {die})"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    assert folder_digests(cache.cached("a/key", Maker())).keys() == {"answer"}


def test_two_askers_at_once_share_one_making():
    make, inside, go_on = Maker(), threading.Event(), threading.Event()

    def slowly(folder):
        inside.set()
        go_on.wait()
        make(folder)

    first = threading.Thread(target=cache.cached, args=("a/key", slowly))
    first.start()
    inside.wait()
    assert cache.lookup("a/key") is None
    threading.Timer(0.1, go_on.set).start()
    assert (cache.cached("a/key", make) / "answer").read_text() == "42"
    first.join()
    assert make.calls == 1


def test_code_edited_after_import_is_never_cached_under_the_new_key(monkeypatch):
    monkeypatch.setattr("fidelity.IMPORTED_AT", 0)
    with pytest.raises(UserError, match="Restart"):
        fingerprints.training_code()
