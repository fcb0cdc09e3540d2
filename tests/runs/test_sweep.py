import os
import signal
import subprocess

import pandas as pd
import psutil
import pytest

from fidelity.errors import UserError
from fidelity_lab.runs import read_grid, read_sweep, sweep
from support import COMMAND, fidelity, has_ended, refused, wait_until

SMALL = "steps_per_configuration: 6\ncopies: 3\n"


def test_a_grid_is_the_product_of_its_lists(tmp_path):
    (tmp_path / "g.yaml").write_text("gae: [degenerate, episodic]\nseeds: 2\nlam: 0.5\n")
    assert [(s.gae, s.seed, s.lam) for s in read_grid(tmp_path / "g.yaml")] == [
        *[("degenerate", 0, 0.5), ("degenerate", 1, 0.5)],
        *[("episodic", 0, 0.5), ("episodic", 1, 0.5)],
    ]


def test_a_list_among_the_task_options_is_an_axis_with_a_column_of_its_own(tmp_path):
    (tmp_path / "g.yaml").write_text("algorithm: oracle\ntask_options: {episode_length: [3, 6]}\n")
    grid = [each.replace(steps_per_configuration=6) for each in read_grid(tmp_path / "g.yaml")]
    sweep(grid, tmp_path / "out")
    table = pd.read_csv(tmp_path / "out" / "metrics.csv").query("metric == 'mean_reward'")
    assert table["task_options.episode_length"].tolist() == [3, 6]
    assert table["value"].tolist() == pytest.approx([1 / 3, 1 / 6], abs=0.03)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("sedes: 3", "Did you mean 'seeds'"),
        ("gae: []", "list for gae is empty"),
        ("gamma: [0.5, 2]", "gamma is '2'"),
        ("seed: 1\nseeds: 2", "both seed and seeds"),
        ("seeds: 10000\nlam: [0, 1]", "20,000 runs"),
    ],
)
def test_a_bad_grid_is_refused(tmp_path, text, message):
    (tmp_path / "g.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_grid(tmp_path / "g.yaml")


def test_failures_are_reported_and_a_second_call_does_only_what_is_missing(desk):
    grid = "algorithm: oracle\nenvironment: [ticket_world, 'worlds:Raises', 'worlds:Dies']\n"
    (desk / "g.yaml").write_text(grid + SMALL)
    first = fidelity("sweep", "g.yaml", "--out", "out", cwd=desk, BREAK=1)
    assert first.returncode == 1
    assert "1 new, 0 already there, 2 failed" in first.stdout
    assert "no such door" in first.stderr
    assert "was killed" in first.stderr
    second = fidelity("sweep", "g.yaml", "--out", "out", cwd=desk)
    assert "1 new, 1 already there, 1 failed" in second.stdout
    third = fidelity("sweep", "g.yaml", "--out", "out", cwd=desk)
    assert "0 new, 2 already there, 1 failed" in third.stdout

    run = read_sweep(desk / "out")[0]
    table = pd.read_csv(desk / "out" / "metrics.csv").query("environment == 'ticket_world'")
    values = table.set_index(["metric", "configuration"])["value"]
    rewards = run.trace.rewards
    assert values["forgetting", "baseline"] == pytest.approx(
        rewards[:6].mean() - rewards[12:].mean()
    )
    assert pd.isna(values["forgetting", "edi_spike"])


def test_a_sweep_leaves_the_users_table_alone(desk):
    (desk / "g.yaml").write_text("algorithm: oracle\n" + SMALL)
    (desk / "metrics.csv").write_text("mine")
    refused(fidelity("sweep", "g.yaml", "--out", ".", cwd=desk), "metrics.csv was not written by")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_command(desk, tmp_path, stop):
    (desk / "g.yaml").write_text("algorithm: oracle\nenvironment: worlds:Waits\nseeds: 3\n" + SMALL)
    (hold := tmp_path / "hold").mkdir()
    words = [*COMMAND, "sweep", "g.yaml", "--out", "out", "--jobs", "2"]
    with subprocess.Popen(words, cwd=desk, env=os.environ | {"HOLD": str(hold)}) as command:
        wait_until(lambda: len(list(hold.iterdir())) == 2)
        children = [child.pid for child in psutil.Process(command.pid).children(recursive=True)]
        command.send_signal(stop)
    assert {int(path.name) for path in hold.iterdir()} <= set(children)
    wait_until(lambda: all(map(has_ended, children)))
