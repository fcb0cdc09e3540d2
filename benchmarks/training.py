"""Training rows a second on one core: the library against the plain loop, turn and turn about."""

import statistics
import tempfile
import time
from pathlib import Path

import torch
from plain_loop import PlainLoop

from fidelity.settings import Settings
from fidelity.tasks.lockstep import Lockstep
from fidelity.training import Learner, updates
from fidelity_lab.runs import save_checkpoint, supervised_start


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    settings = Settings()
    learner, worlds = Learner(settings, supervised_start()), Lockstep(settings)
    with tempfile.TemporaryDirectory() as start:
        save_checkpoint(learner.policy, start)
        plain = PlainLoop(Path(start), settings, learner.policy.max_response_tokens)

    coming = updates(learner, worlds)
    loops = {"library": lambda: next(coming).log["mean_reward"], "plain loop": plain.window}
    seconds, rewards = dict.fromkeys(loops, 0.0), {name: [] for name in loops}
    for _ in range(worlds.schedule.steps // settings.rollout_steps):
        for name, loop in loops.items():
            started = time.perf_counter()
            rewards[name].append(loop())
            seconds[name] += time.perf_counter() - started
    rows = worlds.schedule.steps * settings.copies
    for name in loops:
        speed, reward = rows / seconds[name], statistics.fmean(rewards[name])
        print(f"{name}: {seconds[name]:.1f} s, {speed:.0f} rows a second, mean reward {reward:.3f}")
    print(f"The library is {seconds['plain loop'] / seconds['library']:.2f} times as fast.")


if __name__ == "__main__":
    main()
