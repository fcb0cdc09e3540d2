"""A reader's frozen runs. Each folder is a scripted run's, under a record that names a model."""

import json
import shutil

import pytest

from chapter_cells import definitions
from fidelity.errors import UserError
from fidelity.settings import Settings
from fidelity_lab.experiments.frozen_runs import read_frozen_runs
from fidelity_lab.runs import run_many

chapter = definitions("published_figures")
STEPS = 5
LEARNER = {"algorithm": "ppo", "model": "embedded"}


@pytest.fixture
def folder(tmp_path):
    def make(name, task="allocation_outbound", status="finished", steps=STEPS, **settings):
        size = {"steps_per_configuration": steps, "copies": 1}
        (run,) = run_many([Settings(algorithm="oracle", environment=task, **size)])
        place = shutil.copytree(run.folder, tmp_path / name)
        stored = run.record["settings"] | {"algorithm": "frozen", "model": "openai:a"} | settings
        record = run.record | {"status": status, "settings": stored}
        (place / "run.json").write_text(json.dumps(record))
        return place

    return make


def seeds(groups):
    return {key: [run.settings.seed for run in runs] for key, runs in groups.items()}


def test_no_folders_give_no_runs_and_no_notes():
    assert read_frozen_runs([], STEPS) == ({}, [])


def test_runs_are_grouped_by_task_and_model_and_measured(folder):
    folders = [folder("a1", seed=1), folder("a0"), folder("b", model="openai:b")]
    groups, notes = read_frozen_runs([*folders, folder("s", "scheduling_inbound")], STEPS)
    assert seeds(groups) == {
        ("allocation_outbound", "openai:a"): [0, 1],
        ("allocation_outbound", "openai:b"): [0],
        ("scheduling_inbound", "openai:a"): [0],
    }
    assert notes[0] == "openai:a on allocation_outbound: 2 seeds; unlike ours, copies=1."
    perfect = chapter.measure(*groups["allocation_outbound", "openai:b"])
    scores = [perfect[f"score in {x}"] for x in ("normal", "edi_spike", "wms_drop")]
    assert (scores, perfect["gap"]) == (pytest.approx([1, 1, 1]), pytest.approx(0))
    (scheduler,) = groups["scheduling_inbound", "openai:a"]
    assert chapter.measure(scheduler)["gap"] == pytest.approx(0.6 - scheduler.trace.rewards[-1])


def test_long_names_are_cut_and_still_kept_apart(folder):
    groups, _ = read_frozen_runs([folder(x, model=f"openai:{x}{'m' * 40}") for x in "ab"], STEPS)
    assert [name for _, name in groups] == ["…" + "m" * 28, "…" + "m" * 28 + " (2)"]


def test_a_sweep_gives_its_frozen_runs_and_none_counts_twice(folder, tmp_path):
    inside = [folder("runs/0"), folder("runs/1", seed=1), folder("runs/2", **LEARNER)]
    index = {"format": 1, "runs": ["runs/0", "runs/1", "runs/2"]}
    (tmp_path / "sweep.json").write_text(json.dumps(index))
    groups, notes = read_frozen_runs([tmp_path, str(inside[0]), folder("copy", seed=1)], STEPS)
    assert seeds(groups) == {("allocation_outbound", "openai:a"): [0, 1]}
    assert notes[1:] == [
        f"{inside[2]} is left out: its algorithm is ppo, not frozen.",
        f"{tmp_path / 'copy'} is left out: it repeats the seed of {inside[1]}.",
    ]


def test_runs_with_other_settings_are_kept_apart_and_noted(folder):
    folders = [folder("a"), folder("long", steps=7), folder("late", delayed_share=1.0)]
    groups, notes = read_frozen_runs(folders, STEPS)
    assert [name for _, name in groups] == ["openai:a", "openai:a (2)", "openai:a (3)"]
    assert "steps_per_configuration=7" in notes[1]
    assert "delayed_share=1" in notes[2]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"status": "unfinished"}, "it has not finished"),
        ({"algorithm": "oracle"}, "its algorithm is oracle, not frozen"),
        ({"task": Settings().environment}, "not one of allocation_outbound"),
        ({"schedule": "suite"}, "its schedule is suite, not short"),
        ({"reward": "allocation_score"}, "its reward is allocation_score, not service"),
    ],
)
def test_an_unfit_run_is_noted_and_alone_is_refused(folder, changes, reason):
    unfit = folder("unfit", **changes)
    groups, notes = read_frozen_runs([folder("fit", seed=1), unfit], STEPS)
    assert seeds(groups) == {("allocation_outbound", "openai:a"): [1]}
    assert notes[-1].startswith(f"{unfit} is left out") and reason in notes[-1]
    with pytest.raises(UserError, match=f"None of these runs can be drawn.*{reason}"):
        read_frozen_runs([unfit], STEPS)


def test_a_folder_with_no_run_is_refused(tmp_path):
    with pytest.raises(UserError, match="is not a run folder"):
        read_frozen_runs([tmp_path], STEPS)
