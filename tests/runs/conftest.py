import pytest

WORLDS = '''
import os, pathlib, time
from fidelity.tasks.tickets import TicketWorld

class Raises(TicketWorld):
    def step(self, action):
        if os.environ.get("BREAK"):
            raise KeyError("no such door")
        return super().step(action)

class Dies(TicketWorld):
    def step(self, action):
        os._exit(1)

class Waits(TicketWorld):
    """Stops in mid-run where HOLD is set, having left its process id in that folder."""
    def step(self, action):
        if self.clock == 2 and os.environ.get("HOLD"):
            pathlib.Path(os.environ["HOLD"], str(os.getpid())).touch()
            time.sleep(600)
        return super().step(action)
'''


@pytest.fixture
def desk(tmp_path):
    """A user's folder, with some environments of their own."""
    (tmp_path / "desk").mkdir()
    (tmp_path / "desk" / "worlds.py").write_text(WORLDS)
    return tmp_path / "desk"
