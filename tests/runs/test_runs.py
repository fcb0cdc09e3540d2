import json
import shutil
import statistics
import subprocess
import sys

import pytest

from fidelity.errors import UserError
from fidelity_lab.places import LIBRARY
from fidelity_lab.runs import Run, run_many, supervised_start, train
from fidelity_lab.runs.request import request
from fidelity_lab.store.fingerprints import package_versions
from support import fidelity, refused, tiny


def trace_bytes(run):
    return (run.folder / "trace.csv").read_bytes()


def test_the_command_and_the_library_give_the_same_bytes(tmp_path):
    words = ["-p", "steps_per_configuration", 6, "-p", "copies", 6, "-p", "gamma", 0.5]
    result = fidelity("train", *words, "--out", tmp_path / "a", PYTHONHASHSEED=7)
    assert result.stderr.count("gamma has no effect") == 1
    assert "baseline_revisit: mean reward" in result.stdout
    assert trace_bytes(Run(tmp_path / "a")) == trace_bytes(train(tiny(), tmp_path / "b"))
    assert trace_bytes(Run(tmp_path / "a")) != trace_bytes(train(tiny(seed=1), tmp_path / "c"))


def test_results_do_not_depend_on_jobs(tmp_path):
    settings = [tiny(seed=seed) for seed in (71, 72, 73)]
    alone = [trace_bytes(train(each, tmp_path / str(each.seed))) for each in settings]
    assert [trace_bytes(run) for run in run_many(settings, jobs=2)] == alone


def test_the_trace_is_the_mean_of_the_copies_and_can_be_scored_again(tmp_path):
    run = train(tiny(algorithm="teacher"), tmp_path / "run")
    by_step = run.outcomes.groupby("step")["reward"].apply(statistics.fmean)
    assert run.trace.rewards.tolist() == by_step.tolist()
    paper = train(tiny(algorithm="teacher", reward="paper"), tmp_path / "paper")
    assert run.rescored("paper").rewards.tolist() == paper.trace.rewards.tolist()
    assert run.trace.origins == {"baseline_revisit": "baseline"}


def test_a_run_folder_needs_neither_its_inputs_nor_its_place(tmp_path):
    reward = tmp_path / "reward.yaml"
    reward.write_text("terms: [{name: verification_progress, weight: 3}]")
    train(tiny(algorithm="oracle", reward=str(reward)), tmp_path / "run")
    reward.unlink()
    run = Run(shutil.move(tmp_path / "run", tmp_path / "moved"))
    assert run.bounds()["baseline"] == pytest.approx(1)
    assert run.record["packages"]["torch"]


def test_a_newer_format_is_refused(tmp_path):
    run = train(tiny(algorithm="oracle"), tmp_path)
    (tmp_path / "run.json").write_text(
        json.dumps(run.record | {"format": run.record["format"] + 1})
    )
    with pytest.raises(UserError, match="newer Fidelity"):
        Run(tmp_path)


def test_train_leaves_a_folder_that_is_in_use_alone(tmp_path):
    (tmp_path / "trace.csv").write_text("mine")
    refused(fidelity("train", "--out", tmp_path, "--resume"), "is not empty")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["-p", "gama", "0.5"], "Did you mean 'gamma'"),
        (["-p", "seed"], "needs a value"),
        (["-p", "reward", "missing.yaml"], "Cannot read missing.yaml"),
        (["-p", "checkpoint", "missing"], "does not exist"),
        (["-p", "model", "./missing"], "not a model folder"),
        (["-p", "steps_per_configuration", "1000000"], "the limit is 10,000,000"),
    ],
)
def test_a_mistake_is_refused_before_a_folder_is_made(tmp_path, words, phrase):
    refused(fidelity("train", *words, "--out", "run", cwd=tmp_path), phrase)
    assert not (tmp_path / "run").exists()


def test_unseeded_replay_is_never_looked_up():
    unseeded, seeded = tiny(algorithm="ppo_her"), tiny(algorithm="ppo_her", replay_seed=0)
    assert request(unseeded).entry != request(unseeded).entry
    assert request(seeded).entry == request(seeded).entry


def test_the_fingerprint_follows_settings_files_classes_and_versions(tmp_path, monkeypatch):
    def run_key(settings):
        return request(settings).fingerprint.digest

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    files = {
        "r.yaml": "terms: [{name: failure, weight: 1}]\n",
        "s.yaml": "phases: [baseline]\n",
        "my_world.py": "import my_helper\nfrom fidelity.tasks.tickets import *\n",
        "my_helper.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    settings = tiny(reward="r.yaml", schedule="s.yaml", environment="my_world:TicketWorld")
    seen = [run_key(settings), run_key(settings.replace(lam=0.5))]
    assert run_key(settings) == seen[0]
    for name, text in files.items():
        (tmp_path / name).write_text(text + "# A comment.\n")
        assert run_key(settings) == seen[0]
    edits = ["1}", "2}"], ["baseline", "edi_spike"], ["*", "TicketWorld"], ["", "NEW = 1"]
    for (name, text), edit in zip(files.items(), edits, strict=True):
        (tmp_path / name).write_text(text.replace(*edit))
        seen.append(run_key(settings))
    monkeypatch.setitem(package_versions(), "torch", "0")
    seen.append(run_key(settings))
    assert len(set(seen)) == len(seen)


def test_an_edit_to_the_library_reaches_a_cached_run(tmp_path):
    library = shutil.copytree(LIBRARY, tmp_path / "fidelity")
    code = (
        "from fidelity_lab.runs import run_variants\n"
        "runs = run_variants({'': {'algorithm': 'oracle'}}, 1, steps_per_configuration=3)\n"
        "print(runs[''][0].trace.rewards.mean())"
    )

    def mean_reward():
        return float(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))

    before, stack = mean_reward(), library / "rewards" / "stacks" / "experiment.yaml"
    stack.write_text(stack.read_text().replace("weight: 1,", "weight: 4,"))
    assert mean_reward() == pytest.approx(before + 1)


def test_reward_scale_multiplies_what_is_learnt_from_and_not_the_trace(tmp_path):
    usual, scaled = (train(tiny(reward_scale=x), tmp_path / str(x)) for x in (1, 10))
    assert scaled.trace.rewards[:3].tolist() == usual.trace.rewards[:3].tolist()
    assert scaled.updates["mean_reward"][0] == pytest.approx(10 * usual.trace.rewards[:3].mean())


def test_with_no_dropout_of_either_kind_the_behaviour_pass_is_its_mended_self(tmp_path):
    changes = [{"old_policy_pass": "eval"}, {"attention_dropout": 0}, {}]
    logs = [
        train(tiny(lora_dropout=0, **each), tmp_path / str(number)).updates
        for number, each in enumerate(changes)
    ]
    assert [log.equals(logs[0]) for log in logs] == [True, True, False]


def test_the_start_follows_start_seed_and_not_the_runs_seed():
    def weights(**changes):
        settings = tiny(environment="scheduling_outbound", supervised_steps=1, **changes)
        return supervised_start(settings).model.lm_head.weight.tolist()

    assert weights() == weights(seed=1) != weights(start_seed=1)
