import numpy as np
import pytest

from fidelity.tasks import Schedule
from fidelity.tasks.schedule import Phase
from fidelity.tasks.tickets import CONFIGURATIONS, TicketWorld


@pytest.fixture(scope="session")
def world_in():
    """Makes a seeded world that stays in one configuration."""

    def make(configuration, seed=0, **options):
        configuration = CONFIGURATIONS.get(str(configuration), configuration)
        world = TicketWorld(Schedule([Phase("only", 1, configuration)]), **options)
        world.reset(seed=seed)
        return world

    return make


@pytest.fixture(scope="session")
def play():
    """Gives the outcomes of a script, by its name, or of one response repeated."""

    def outcomes(world, script, steps):
        rng, found = np.random.default_rng(1), []
        respond = getattr(world, f"{script}_action", lambda rng: script)
        for _ in range(steps):
            found.append(world.step(respond(rng))[-1]["outcome"])
            if found[-1].episode_end:
                world.reset()
        return found

    return outcomes
