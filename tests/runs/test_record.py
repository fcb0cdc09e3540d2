"""Making a small record, drawing from it, and noticing when it has gone stale."""

import json
import os
import shutil
import warnings

import pandas as pd
import pyarrow.parquet as pq
import pytest

from fidelity.algorithms import ewc, her, ppo
from fidelity.errors import UserError
from fidelity.policy import imitation, language_policy
from fidelity.tasks.tickets import TicketWorld
from fidelity_lab.experiments.whole_runs import NEW_SEEDS, whole_runs
from fidelity_lab.places import LIBRARY, WORKBENCH, packaged_root
from fidelity_lab.runs import gather, run_many
from fidelity_lab.runs.estimates import estimate
from fidelity_lab.runs.gathering import seeded
from fidelity_lab.runs.record import filling, probes, staleness
from fidelity_lab.runs.record.arms import Arm, long_probed
from fidelity_lab.runs.record.index import FRESH, arm_files
from fidelity_lab.runs.record.making import check, making
from support import fidelity

pytestmark = pytest.mark.xdist_group("record")
SMALL = {"steps_per_configuration": 4, "copies": 9}
SCRIPTS = {"oracle": {"algorithm": "oracle"}, "teacher": {"algorithm": "teacher"}}
LEARNERS = {name: {"algorithm": name, "fisher_episodes": 5} for name in ("ppo_her", "ppo_ewc")}
KEEP = ["updates", "traced", "reward:paper"]


def empty_record(folder):
    (folder / "record").mkdir(parents=True)
    (folder / "record" / "record.json").write_text('{"format": 1}')


def record(variants, seeds=2, whole=False, fresh=False, **options):
    with making(whole, fresh, None):
        return gather(variants, recorded=seeds, **SMALL | options)


@pytest.fixture
def here(tmp_path, monkeypatch):
    empty_record(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "record"


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    """A book's folder, whose record has two learners on one seed."""
    folder = tmp_path_factory.mktemp("learnt")
    empty_record(folder)
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.chdir(folder)
        record(LEARNERS, seeds=1, keep=KEEP)
    return folder


@pytest.fixture
def probing_anew():
    """The probes remember what they have found, since a process's library does not change."""
    for each in (probes._worlds, probes._start):
        each.cache_clear()
    yield
    for each in (probes._worlds, probes._start):
        each.cache_clear()


def sources(runs):
    return {name: [run.recorded for run in group] for name, group in runs.items()}


def test_a_recorded_run_gives_what_the_whole_run_does(learnt, monkeypatch):
    monkeypatch.chdir(learnt)
    (kept,) = gather(LEARNERS, recorded=1, keep=KEEP, **SMALL)["ppo_her"]
    (whole,) = run_many([kept.settings])
    assert kept.recorded and not whole.recorded
    assert kept.trace.to_frame().equals(whole.trace.to_frame())
    assert kept.rescored("paper").to_frame().equals(whole.rescored("paper").to_frame())
    assert kept.by_step("traced").tolist() == whole.by_step("traced").tolist()
    assert kept.bounds() == whole.bounds()
    pd.testing.assert_frame_equal(kept.updates, whole.updates, rtol=1e-6, check_dtype=False)
    assert {"commit", "version", "processor", "packages", "recorded"} <= kept.record.keys()
    for missing in (lambda: kept.outcomes, lambda: kept.folder, lambda: kept.by_step("parsed")):
        with pytest.raises(UserError, match="does not keep"):
            missing()


def test_a_comparison_is_all_recorded_or_all_trained_on_three_seeds(here, monkeypatch, capsys):
    record(SCRIPTS, seeds=4)

    def asked(variants=SCRIPTS, seeds=None, **options):
        return sources(gather(variants, seeds, recorded=4, **SMALL | options))["oracle"]

    assert asked() == [True] * 4
    assert asked(seeds=2) == [True] * 2
    assert asked(seeds=5) == [False] * 5
    assert asked(SCRIPTS | {"random": {"algorithm": "random"}}) == [False] * 3
    assert asked(keep=["traced"]) == [False] * 3
    capsys.readouterr()
    assert asked(steps_per_configuration=5) == [False] * 3
    assert capsys.readouterr().err.startswith("Training 6 runs: under a minute.\n")
    monkeypatch.setenv(FRESH, "1")
    assert asked() == [False] * 3


def test_seeds_take_three_starts_in_turn_and_one_world_has_one_spelling():
    assert [seeded({}, seed).start_seed for seed in (0, 3, 4, 11, 12, 120)] == [0, 0, 1, 2, 0, 0]
    assert seeded({"algorithm": "ppo_her"}, 7).replay_seed == 7
    spelt = seeded({"task_options": {"episode_length": 3, "delayed_share": 0.3}}, 0)
    assert spelt == seeded({"delayed_share": 0.3}, 0)


def test_whole_runs_are_trained_on_seeds_that_the_record_lacks(here):
    fresh = whole_runs(record(SCRIPTS)["teacher"], 2)
    assert [(run.settings.seed, len(run.outcomes)) for run in fresh] == [(120, 108), (121, 108)]
    assert whole_runs(fresh, 1) == fresh


def test_the_estimate_grows_with_the_work_and_is_not_made_up_for_another_model():
    # One job: 30 runs of 360 steps at 0.035 s a step, and 20 s for each of three starts.
    assert estimate([seeded({}, seed) for seed in range(30)]) == "about 10 minutes"
    assert "depends on the model" in estimate([seeded({"model": "some/model"}, 0)])


def test_a_stopped_make_keeps_its_runs_and_the_next_makes_only_the_rest(here, monkeypatch):
    written, write = [], Arm.write

    def stop_at_the_third(arm):
        if len(written) == 2:
            written.append(None)
            raise KeyboardInterrupt
        written.append(write(arm))

    monkeypatch.setattr(Arm, "write", stop_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        record(SCRIPTS, seeds=3)
    assert sum(len(Arm(path).runs) for path in arm_files(here)) == 2
    assert sources(record(SCRIPTS, seeds=3)) == dict.fromkeys(SCRIPTS, [True] * 3)
    assert len(written) == 3 + 4


def test_a_new_measure_is_added_and_fresh_replaces_every_run(here, monkeypatch):
    record(SCRIPTS, keep=["traced"])
    (run, _) = record(SCRIPTS, keep=["parsed"])["oracle"]
    assert sorted(run.kept) == ["parsed", "traced"]
    monkeypatch.setattr(filling, "now", lambda: "2999")
    monkeypatch.setattr("fidelity_lab.runs.record.making.now", lambda: "2999")
    assert {x.record["recorded"] for x in record(SCRIPTS, fresh=True)["teacher"]} == {"2999"}


def test_arms_that_no_chapter_uses_are_set_aside_only_after_the_whole_book(here):
    record(SCRIPTS)
    record({"oracle": SCRIPTS["oracle"]})
    assert len(arm_files(here)) == 2
    record({"oracle": SCRIPTS["oracle"]}, whole=True)
    assert [path.name.split("-")[1] for path in arm_files(here)] == ["oracle"]
    assert [path.name.split("-")[1] for path in (here / ".outdated").iterdir()] == ["teacher"]


def test_a_folder_of_the_users_is_not_taken_for_a_record(tmp_path, monkeypatch):
    (tmp_path / "record").mkdir()
    (tmp_path / "record" / "notes.txt").touch()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="is not a record"):
        record(SCRIPTS)


def test_a_damaged_or_newer_file_is_named(here):
    record(SCRIPTS)
    path, other = arm_files(here)
    raw = bytearray(path.read_bytes())
    raw[300:310] = bytes(10)
    path.write_bytes(raw)
    with pytest.raises(UserError, match=f"{path.name} is damaged"):
        Arm(path)
    table = pq.read_table(other)
    pq.write_table(table.replace_schema_metadata({"fidelity": '{"format": 2}'}), other)
    with pytest.raises(UserError, match="newer Fidelity"):
        Arm(other)


def pays_more(step):
    def changed(self, action):
        seen, reward, *rest = step(self, action)
        return seen, reward + 0.001 * (self.clock == 11), *rest

    return changed


def colder(draw):
    def changed(predict, *rest):
        return draw(lambda *given: (2 * predict(*given)[0], None), *rest)

    return changed


@pytest.mark.parametrize(
    ("place", "name", "change", "named", "arms"),
    [
        (ppo, "whiten", lambda old: lambda x: 1.1 * old(x), "the update log's", 2),
        (her, "relabel", lambda old: lambda row, _: row, "mean_reward", 1),
        (ewc, "SOLVED_SHARE", lambda old: 0.8, "the update log's", 1),
        (imitation, "PREFIXED_SHARE", lambda old: 0.45, "the teacher's lessons", 2),
        (language_policy, "draw_tokens", colder, "the policy's samples", 2),
        (TicketWorld, "step", pays_more, "the worlds' rewards", 2),
    ],
    ids=lambda x: x if isinstance(x, str) and " " not in x else "",
)
def test_a_change_of_behaviour_is_named_in_the_arms_that_it_touches(
    learnt, monkeypatch, probing_anew, place, name, change, named, arms
):
    monkeypatch.setattr(place, name, change(getattr(place, name)))
    found = check(learnt / "record")
    assert sum(map(len, found.values())) == arms
    assert all(named in differing for differing in found)


def test_probes_do_not_depend_on_which_run_of_an_arm_came_first(probing_anew):
    first, later = (seeded(LEARNERS["ppo_her"] | SMALL, seed) for seed in (0, 5))
    assert staleness.take_probes(first, []) == staleness.take_probes(later, [])


def test_a_difference_in_plain_ppos_longer_probe_voids_every_learner():
    folder = packaged_root() / "record"
    (plain, _) = long_probed("ppo")
    for arm in map(Arm, arm_files(folder)):
        found = staleness.stale_in(arm, lambda each: ["x"] * (each.path.stem == plain))
        assert bool(found) == arm.example.settings.algorithm.startswith("ppo")


def test_a_changed_default_is_a_difference(learnt):
    arm = Arm(arm_files(learnt / "record")[0])
    arm.example.record["settings"]["clip"] = 0.3
    assert staleness.what_differs(arm) == ["the default of clip"]


def test_a_stale_arm_is_never_shown_and_make_replaces_it(here, monkeypatch, probing_anew, capsys):
    record(SCRIPTS)
    arm = Arm(arm_files(here)[0])
    for trial in arm.probes:
        trial["the worlds' rewards"] = "1"
    arm.probed_with = "other code"
    arm.write()
    assert sources(gather(SCRIPTS, recorded=2, **SMALL)) == dict.fromkeys(SCRIPTS, [False] * 3)
    assert "no longer behaves as it did for the record, in the worlds'" in capsys.readouterr().err
    record(SCRIPTS)
    assert check(here) == {}
    assert (here / ".outdated" / arm.path.name).exists()


def test_the_command_passes_new_words_on_another_processor_and_fails_new_behaviour(
    learnt, tmp_path
):
    source = shutil.copytree(LIBRARY, tmp_path / "fidelity") / "algorithms" / "ppo.py"
    other = {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(WORKBENCH.parent)])}
    other |= {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE"}  # other kernels
    text = source.read_text()
    source.write_text("# A comment.\n" + text.replace("The gate found no", "The gate saw no"))
    passed = fidelity("record", "check", cwd=learnt, **other)
    assert (passed.returncode, passed.stdout.count("all 2 arms")) == (0, 1), passed.stderr
    source.write_text(text.replace("loss = -objective +", "loss = -0.9 * objective +"))
    failed = fidelity("record", "check", cwd=learnt, **other)
    assert failed.returncode == 1
    assert "Differs: the update log's" in failed.stdout
    assert "with algorithm=ppo_ewc" in failed.stdout


def test_the_books_record_is_small_and_says_what_made_each_run():
    folder = packaged_root() / "record"
    assert 0 < sum(path.stat().st_size for path in arm_files(folder)) < 15e6
    assert json.loads((folder / "record.json").read_text())["format"] == 1
    for arm in map(Arm, arm_files(folder)):
        assert len(arm.probes) == 2
        for run in arm.runs.values():
            assert len(run.record["commit"]) == 40
            assert run.record["processor"] and run.record["packages"]["torch"]
            assert run.settings.seed not in NEW_SEEDS
