"""The warehouse tasks get all that the ticket world does, and PPO learns each of them."""

import itertools

import numpy as np
import pandas as pd
import pytest

from fidelity.policy import seeded_torch
from fidelity.settings import Settings
from fidelity.tasks import Lockstep
from fidelity.training import Learner, Script, updates
from fidelity_lab.runs import read_sweep, supervised_start, sweep, train
from support import WAREHOUSES, interrupt_after, tiny

FAMILIES = [
    {"gae": "episodic"},
    {"algorithm": "ppo_her", "replay_seed": 0},
    {"algorithm": "ppo_ewc", "fisher_episodes": 2},
    {"algorithm": "ppo_lcm", "wire_prefix": True, "lcm_warmup": "fit"},
]


def rewards_of(name, algorithm, steps):
    """The mean reward at each of a default run's first steps."""
    settings = Settings(environment=name, algorithm=algorithm)
    with seeded_torch(0, 1):
        scripted = algorithm == "oracle"
        agent = Script(settings) if scripted else Learner(settings, supervised_start(settings))
        windows = itertools.islice(updates(agent, Lockstep(settings)), steps // 3)
        rewards = [row.reward for window in windows for row in window.rows]
    return np.reshape(rewards, (steps, -1)).mean(axis=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", WAREHOUSES)
def test_ppo_closes_half_the_distance_to_the_oracle_and_the_shift_costs_it(name):
    ppo, oracle = (rewards_of(name, algorithm, 129) for algorithm in ("ppo", "oracle"))
    frozen = rewards_of(name, "frozen", 120)[96:].mean()
    assert (ppo[96:120].mean() - frozen) / (oracle[96:120].mean() - frozen) >= 0.5
    drop, oracles_drop = (x[96:120].mean() - x[120:].mean() for x in (ppo, oracle))
    assert drop > oracles_drop + 0.1


@pytest.mark.parametrize("name", WAREHOUSES)
@pytest.mark.parametrize("family", FAMILIES, ids=lambda x: x.get("algorithm", "ppo"))
def test_every_family_trains_and_resumes_to_the_same_trace(name, family, tmp_path, monkeypatch):
    small = {"steps_per_configuration": 4, "copies": 4, "supervised_steps": 60}
    settings = tiny(environment=name, **small, **family)
    whole = train(settings, tmp_path / "whole")
    interrupt_after(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        train(settings, tmp_path / "cut")
    resumed = train(settings, tmp_path / "cut", resume=True)
    assert resumed.trace.rewards.tolist() == whole.trace.rewards.tolist()
    assert resumed.updates.equals(whole.updates)
    assert whole.updates["unknown_tokens"].sum() == 0
    if settings.algorithm == "ppo_ewc":
        assert whole.updates["penalty"].max() > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", WAREHOUSES)
def test_a_checkpoint_is_trained_on_and_the_run_is_scored_again(name, tmp_path):
    first = train(tiny(environment=name, steps_per_configuration=1), tmp_path / "first")
    run = train(tiny(environment=name, checkpoint=str(first.folder)), tmp_path / "second")
    assert run.outcomes["invalid"].mean() < 0.1
    other = "allocation_score" if name.startswith("allocation") else "on_time"
    by_step = run.outcomes.groupby("step")[other].mean()
    assert run.rescored(other).rewards == pytest.approx(by_step.to_numpy())
    assert run.rescored("service").rewards.tolist() == run.trace.rewards.tolist()
    assert run.bounds(other)["normal"] == 1


def test_one_sweep_covers_all_four_and_a_dial(tmp_path):
    grid = [
        tiny(environment=name, algorithm="oracle", task_options={"delay": delay})
        for name in WAREHOUSES
        for delay in (0, 4)
    ]
    assert sweep(grid, tmp_path).made == 8
    assert [run.settings for run in read_sweep(tmp_path)] == grid
    table = pd.read_csv(tmp_path / "metrics.csv").query("metric == 'performance_gap'")
    assert table["value"].notna().sum() == 8 * 3
    assert set(table["task_options.delay"]) == {0, 4}
