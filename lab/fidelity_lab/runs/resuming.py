"""A learner and its worlds, saved as they go so that a stopped run can be taken up again."""

import shutil
from typing import Any

import torch

from fidelity.errors import UserError, notify
from fidelity.policy import Policy
from fidelity.settings import Settings
from fidelity.tasks import Lockstep
from fidelity.training import Learner
from fidelity_lab.runs.checkpoint import load_checkpoint, replace_checkpoint
from fidelity_lab.runs.resume_state import read_state, write_state
from fidelity_lab.runs.run_writer import RunWriter
from fidelity_lab.runs.starts import starting_policy

STATE, BASE = "resume.safetensors", "resume-policy"


class Resumable:
    def __init__(self, settings: Settings, writer: RunWriter) -> None:
        self.settings, self.writer = settings, writer
        self.state_file, self.base = writer.folder / STATE, writer.folder / BASE
        if writer.earlier is None or not self.state_file.exists():
            self.forget()
            writer.start_over()
            self.worlds = Lockstep(settings)
            self.learner = Learner(settings, starting_policy(settings))
            return
        state = read_state(self.state_file)
        self.learner = Learner(settings, self._policy_that_it_had(writer.earlier.record))
        self.worlds = writer.worlds_after(state["steps"])
        writer.updates = state["updates"]
        self.learner.restore(state["learner"])

    def _policy_that_it_had(self, record: dict[str, Any]) -> Policy:
        """The state holds only the weights that are trained. This brings the rest."""
        settings, began_on = self.settings, torch.device(record["resolved"]["device"])
        if began_on.type != "cpu" and not torch.get_device_module(began_on).is_available():
            raise UserError(
                f"The run in {self.writer.folder} began on {began_on}, whose random numbers "
                "cannot be continued without it. Resume it where there is one, or start a new run."
            )
        settings = settings.replace(device=str(began_on))
        if self.base.is_dir():
            return load_checkpoint(self.base, settings)
        # Format 1 kept no base. Its teacher gave the task's course alone, whatever the schedule.
        notify("This run did not keep its supervised start, so that is made again as it was.")
        if revision := record["inputs"].get("model", {}).get("revision"):
            settings = settings.replace(model=f"{settings.model.partition('@')[0]}@{revision}")
        if course := settings.task.course:
            settings = settings.replace(schedule=course.schedule)
        return starting_policy(settings)

    def save(self) -> None:
        """The state goes last, so that the other files always reach its step."""
        if not self.base.is_dir():
            replace_checkpoint(self.learner.policy, self.base)
        self.writer.write_tables()
        self.writer.write_record()
        state = {"steps": self.worlds.clock, "updates": self.writer.updates}
        write_state(self.state_file, state | {"learner": self.learner.state()})

    def forget(self) -> None:
        self.state_file.unlink(missing_ok=True)
        shutil.rmtree(self.base, ignore_errors=True)
