"""The manual's examples, run as they are printed."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from fidelity.rewards.outcome import SIGNALS
from fidelity_lab import cli
from fidelity_lab.runs import Run, train
from support import ROOT, fidelity

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("manual")]  # its commands run once
PAGE = (ROOT / "book" / "manual" / "extending.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


def run_line(line):
    """`fidelity train` runs in this process, which has loaded torch already."""
    if not line.startswith("fidelity train "):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return subprocess.run(["bash", "-ec", line], env=os.environ | {"PATH": path}, check=True)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match=r"^0$"):
        patch.setattr(sys, "path", sys.path[:])
        patch.setattr(sys, "argv", shlex.split(line))
        cli.main()


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    assert fidelity("init", folder).returncode == 0
    with contextlib.chdir(folder):
        for language, text in BLOCKS:
            if language == "bash":
                for line in text.splitlines():
                    run_line(line)
            else:
                name, _, content = text.partition("\n")
                (folder / name.removeprefix("# ")).write_text(content)
    del sys.modules["doors"]  # as on a machine that has only the run's folder
    return folder


def test_a_reward_of_ones_own(copy):
    run = Run(copy / "runs" / "strict")
    terms = run.breakdown(copy / "strict.yaml")
    assert list(terms) == ["resolution", "invalid_action", "outages"]
    assert terms["resolution"].tolist() == run.outcomes["resolved"].astype(float).tolist()
    assert terms.sum(axis=1).tolist() == pytest.approx(run.outcomes["reward"].tolist())


def test_the_loop_on_the_layout_page_is_the_run_that_train_makes(tmp_path):
    page, names = (ROOT / "book" / "manual" / "layout.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    logged = train(names["settings"], tmp_path).updates["mean_reward"]
    assert names["rewards"] == logged.tolist()


def test_the_table_of_signals_is_complete():
    assert [name for name in SIGNALS if f"`{name}`" not in PAGE] == []


def test_a_schedule_of_ones_own(copy):
    trace = Run(copy / "runs" / "outage").trace
    assert trace.occurrences == [("baseline", 0, 9), ("outage", 9, 15), ("calm", 15, 24)]
    assert trace.origins == {"calm": "baseline"}


def test_an_algorithm_of_ones_own(copy):
    assert Run(copy / "runs" / "fresh").updates["restarts"].tolist() == [0, 0, 1, 1, 2, 2]


def test_a_task_of_ones_own_is_learnt(copy):
    rewards = Run(copy / "runs" / "doors").trace.rewards
    assert rewards[:3].mean() < 0.7 < rewards[24:30].mean()
    assert rewards[30:33].mean() < 0.3 < rewards[54:60].mean()


def test_a_task_of_ones_own_has_a_gap_without_its_module(copy):
    run = Run(copy / "runs" / "doors")
    assert run.bounds() == {"west": 1, "east": 0.9, "west_revisit": 1}
    assert (run.settings.success_reward, run.settings.solved_threshold) == (1, 0.5)


def test_a_task_of_ones_own_is_scored_again_under_its_other_stack(copy):
    rows = Run(copy / "runs" / "doors").outcomes.query("configuration == 'east' and step >= 54")
    scored = fidelity("score", "runs/doors", "--reward", "strict", "--json", cwd=copy)
    gap = json.loads(scored.stdout)["per_regime"]["east"]["performance_gap"]
    assert gap == pytest.approx(1.8 - (2 * rows["won"] + rows["parsed"] - 1).mean())


def test_a_task_of_ones_own_is_swept_over_its_option(copy):
    table = pd.read_csv(copy / "sweeps" / "jams" / "metrics.csv")
    west = table.query("metric == 'performance_gap' and configuration == 'west'")
    assert west["task_options.jams"].tolist() == [0, 0.5, 0, 0.5]
    assert west["value"].tolist() == pytest.approx([0, 0, 0.5, 0.25], abs=0.1)


def test_a_chapter_of_ones_own(copy):
    page = (copy / "_runs" / "steady" / "index.html").read_text()
    assert "Claim holds" in page
    assert "Over 4 steps it is 0.0." in page
