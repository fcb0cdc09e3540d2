"""Released forms that find their own policy. The library's forms must be handed one."""

from fidelity import training
from fidelity.algorithms import Batch
from fidelity.policy import Policy
from fidelity.settings import Settings
from fidelity_lab.runs import starting_policy


class Learner(training.Learner):
    def __init__(self, settings: Settings, policy: Policy | None = None) -> None:
        super().__init__(settings, policy or starting_policy(settings))


def collect(settings: Settings, policy: Policy | None = None, steps: int | None = None) -> Batch:
    return training.collect(settings, policy or starting_policy(settings), steps)
