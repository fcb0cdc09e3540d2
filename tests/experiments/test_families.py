from types import SimpleNamespace

import pytest

from fidelity.errors import UserError
from fidelity.metrics import Trace
from fidelity.settings import FAMILIES, Settings
from fidelity_lab.book.chapters import Book, has_tag
from fidelity_lab.experiments.design import WIRED
from fidelity_lab.experiments.families import choose, from_sweep
from fidelity_lab.runs import read_grid, run_many, sweep
from support import ROOT, fidelity, refused, tiny


def run(algorithm, seed, labels="ab", ceiling=1.0, **changes):
    return SimpleNamespace(
        settings=Settings(algorithm=algorithm, seed=seed, **changes),
        record={"schedule": labels, "reward": {}},
        trace=Trace([0.0] * len(labels), list(labels)),
        bounds=lambda: ceiling and dict.fromkeys(labels, ceiling),
    )


def test_runs_are_paired_on_the_seeds_that_every_family_has():
    held = {"oracle": [9, 4, 7], "ppo_ewc": [7, 4], "ppo": [4, 9, 7], "frozen": [4], "random": [4]}
    chosen = choose([run(name, seed) for name, seeds in held.items() for seed in seeds])
    paired = {name: [x.settings.seed for x in group] for name, group in chosen.runs.items()}
    assert list(paired.items()) == [("ppo", [4, 7]), ("ppo_ewc", [4, 7]), ("oracle", [4, 7])]
    assert (chosen.families, chosen.seeds) == (["ppo", "ppo_ewc"], [4, 7])
    assert chosen.notes == [
        "Families that the sweep lacks: ppo_her, ppo_lcm.",
        "Seeds left out, because some family lacks them: 9.",
        "Other algorithms, left out: random.",
    ]


@pytest.mark.parametrize(
    ("runs", "cause"),
    [
        ([run("ppo", 3), run("ppo", 3, gae="episodic")], "ppo on seed 3, which differ in gae"),
        ([run("oracle", 0), run("frozen", 0)], "no finished run of ppo"),
        ([run("ppo", 0, environment="allocation_inbound")], "the ticket world's rewards"),
        ([], "no finished run of ppo"),
        ([run("ppo", 0), run("ppo_ewc", 1)], "No seed"),
        ([run("ppo", 0), run("ppo_ewc", 0, labels="abc")], "cannot be paired"),
        ([run("ppo", 0), run("oracle", 0, copies=2)], "cannot be paired"),
        ([run("ppo", 0), run("ppo", 1, gae="episodic")], "runs of ppo differ in gae"),
        ([run("ppo", 0, labels="aa")], "never shifts"),
        ([run("ppo", 0, ceiling=None)], "no known ceiling"),
    ],
)
def test_runs_that_make_no_comparison_are_refused(runs, cause):
    with pytest.raises(UserError, match=cause):
        choose(runs)


def test_the_shipped_grid_is_the_chapters_comparison():
    grid = read_grid(ROOT / "editions" / "baselines-grid.yaml")
    points = {(each.algorithm, each.seed) for each in grid}
    assert points == {(x, seed) for x in (*FAMILIES, "frozen", "oracle") for seed in range(3)}
    assert len(grid) == len(points)
    for each in grid:
        shared = {k: v for k, v in each.changed().items() if k not in ("algorithm", "seed")}
        reported = WIRED | {"fisher_dropout": "reference"}
        assert shared == {"schedule": "suite", "replay_seed": 0, **reported}


def test_controls_are_absent_once_the_sweeps_schedule_has_changed(tmp_path):
    schedule = tmp_path / "schedule.yaml"
    schedule.write_text("phases: [baseline, edi_spike]")
    sweep([tiny(schedule=str(schedule), seed=5)], tmp_path / "sweep")

    made = from_sweep(tmp_path / "sweep")
    assert list(made.runs) == ["ppo", "frozen", "oracle"]
    # Until its first update, a learner is the frozen policy in the same world.
    ppo, frozen = (made.runs[name][0].trace.rewards.tolist() for name in ("ppo", "frozen"))
    assert ppo[:3] == frozen[:3]

    schedule.unlink()
    absent = from_sweep(tmp_path / "sweep")
    assert list(absent.runs) == ["ppo"]
    assert sum("control is absent" in note for note in absent.notes) == 2


def test_the_chapter_draws_from_a_sweep(tmp_path, capfd):
    grid = [tiny(algorithm=name, seed=seed) for name in ("ppo", "ppo_ewc") for seed in (4, 7)]
    # Made here first, which saves loading torch in a worker.
    run_many([*grid, *(tiny(algorithm="frozen", seed=seed) for seed in (4, 7))])
    sweep(grid, tmp_path / "sweep")
    capfd.readouterr()

    names = {}
    for cell in Book(ROOT).chapter("baselines").code_cells:
        exec(cell.source, names)
        if has_tag(cell, "parameters"):
            names["sweep"] = str(tmp_path / "sweep")
    text, progress = capfd.readouterr()
    assert "algorithm=ppo" not in progress
    assert "ppo and ppo_ewc on 2 seeds of the sweep (4, 7)" in text
    assert "18 steps with 2 shifts" in text and "from the record" not in text
    assert "The oracle control was made here" in text


def test_the_chapter_refuses_a_folder_that_is_no_sweep(tmp_path):
    words = ("run", "baselines", "-p", "sweep", tmp_path, "--out", tmp_path / "page")
    refused(fidelity(*words, cwd=ROOT), "not a sweep's folder")
