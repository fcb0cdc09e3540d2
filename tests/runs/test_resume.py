import os
import signal
import subprocess

import pytest

from fidelity.errors import UserError, WorkFailed
from fidelity_lab import cli
from fidelity_lab.runs import Run, train
from fidelity_lab.runs.resuming import STATE
from support import COMMAND, interrupt_after, tiny, wait_until

FILES = ("trace.csv", "updates.csv", "checkpoint/adapter_model.safetensors")


@pytest.mark.parametrize(
    "changes",
    [
        {"gae": "episodic"},
        {"algorithm": "ppo_her", "replay_seed": 4},
        {"algorithm": "ppo_ewc", "fisher_dropout": "reference", "fisher_episodes": 5},
        {"algorithm": "ppo_lcm", "wire_prefix": True, "lcm_warmup": "fit", "encoder_rate": 0.01},
    ],
)
def test_a_resumed_run_equals_an_uninterrupted_one(changes, tmp_path, monkeypatch, capsys):
    settings = tiny(**changes)
    train(settings, tmp_path / "whole")
    interrupt_after(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        train(settings, tmp_path / "cut")
    assert Run(tmp_path / "cut").status == "unfinished"
    train(settings, tmp_path / "cut", resume=True)
    assert "Resuming at step 9 of 18" in capsys.readouterr().err
    for name in FILES:
        assert (tmp_path / "cut" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    assert sorted(os.listdir(tmp_path / "cut")) == sorted(os.listdir(tmp_path / "whole"))


def test_the_command_resumes_after_ctrl_c_and_after_kill(tmp_path, capsys):
    whole = train(tiny(steps_per_configuration=45, copies=4), tmp_path / "whole")
    out, state = tmp_path / "cut", tmp_path / "cut" / STATE
    words = ["train", "--out", str(out), "--resume"]
    first = [*words, "-p", "steps_per_configuration", "45", "-p", "copies", "4"]
    # Saving at every update makes the test independent of the machine's speed.
    eager = "from fidelity_lab.runs import training; training.SAVE_EVERY_SECONDS = 0"
    command = [COMMAND[0], "-c", f"{eager}; from fidelity_lab.cli import main; main()"]
    for stop, arguments, status in ((signal.SIGINT, first, 130), (signal.SIGKILL, words, -9)):
        before = state.stat().st_mtime_ns if state.exists() else 0
        with subprocess.Popen([*command, *arguments]) as process:
            wait_until(lambda t=before: state.exists() and state.stat().st_mtime_ns != t)
            process.send_signal(stop)
        assert process.returncode == status
    cli.app(words, standalone_mode=False)
    assert "Resuming at step" in capsys.readouterr().err
    assert (out / "trace.csv").read_bytes() == (whole.folder / "trace.csv").read_bytes()


def test_resume_refuses_other_settings_and_changed_inputs(tmp_path, monkeypatch):
    reward = tmp_path / "reward.yaml"
    reward.write_text("terms: [{name: verification_progress, weight: 1}]")
    settings = tiny(reward=str(reward))
    interrupt_after(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        train(settings, tmp_path / "run")
    with pytest.raises(UserError, match="has seed=0, not 1"):
        train(settings.replace(seed=1), tmp_path / "run", resume=True)
    reward.write_text("terms: [{name: verification_progress, weight: 2}]")
    with pytest.raises(UserError, match="reward has changed"):
        train(settings, tmp_path / "run", resume=True)


def test_a_diverged_run_stops_and_keeps_what_it_had(tmp_path):
    with pytest.raises(WorkFailed, match=r"diverged.*learning_rate"):
        train(tiny(learning_rate=1e30), tmp_path / "run")
    kept = Run(tmp_path / "run")
    assert kept.status == "diverged"
    assert 3 <= len(kept.trace) < 18
