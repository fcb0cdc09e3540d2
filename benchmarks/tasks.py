"""Seconds for one default run of each task on one core, into a folder, once its start is cached."""

import tempfile
import time

from fidelity.settings import Settings
from fidelity.tasks.registry import TASKS
from fidelity_lab.processes import collect_garbage_rarely
from fidelity_lab.runs import supervised_start, train


def main() -> None:
    collect_garbage_rarely()  # as the commands do
    for name in TASKS:
        settings = Settings(environment=name)
        supervised_start(settings)
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            run = train(settings, folder)
            seconds = time.perf_counter() - started
            print(f"{name}: {seconds:.1f} s, mean reward {run.trace.rewards.mean():.3f}")


if __name__ == "__main__":
    main()
