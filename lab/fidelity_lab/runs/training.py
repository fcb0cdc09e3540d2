"""One run into one folder: follow the library's updates, and keep what happens."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fidelity.errors import Diverged, UserError, WorkFailed, notify
from fidelity.settings import MODEL_DEFAULTS, SCRIPTED, Settings
from fidelity.tasks import Lockstep
from fidelity.training import Agent, Learner, Script, updates
from fidelity_lab.console import keeping_notes, progress
from fidelity_lab.runs.idle_settings import notices
from fidelity_lab.runs.inputs import uses_replay
from fidelity_lab.runs.model_api.agent import Remote
from fidelity_lab.runs.model_api.chat import Chat
from fidelity_lab.runs.model_api.journal import Journal
from fidelity_lab.runs.run import RECORD, Run
from fidelity_lab.runs.run_writer import RunWriter
from fidelity_lab.store.cache import cache_folder, only_one
from fidelity_lab.store.writing import writing_to

if TYPE_CHECKING:
    from fidelity_lab.runs.resuming import Resumable

SAVE_EVERY_SECONDS = 3.0
SAVING_OVERHEAD = 0.02  # of the run's time, at most


def train(settings: Settings, out: str | Path, resume: bool = False) -> Run:
    """Make one run in the folder `out`, or with `resume` finish the one that is there."""
    folder = Path(out).expanduser()
    with only_one(folder, f"Another command is training in {folder}. Wait for it."):
        recorder = RunWriter(settings, folder, resume)
        if recorder.earlier is None or recorder.earlier.status != "finished":
            cache = cache_folder()  # whose scratch folders have names that mean nothing to a user
            place = cache if folder.is_relative_to(cache) else folder
            with writing_to(place), keeping_notes(recorder.record["notices"]):
                _make(settings, recorder)
    return Run(folder)


def _make(settings: Settings, recorder: RunWriter) -> None:
    for notice in notices(settings):
        notify(notice)
    if settings.algorithm in SCRIPTED:
        recorder.start_over()
        _follow(Script(settings), Lockstep(settings), recorder)
        recorder.finish("finished")
    elif settings.api_model:
        with contextlib.closing(Chat(settings.api_model)) as chat:
            _ask(Remote(settings, chat, Journal(recorder.folder)), recorder)
    else:
        _learn(settings, recorder)


def _ask(agent: Remote, recorder: RunWriter) -> None:
    journal = agent.journal
    recorder.record["resolved"] = agent.resolved()
    worlds = agent.worlds(recorder)
    try:
        _follow(agent, worlds, recorder)
    except BaseException as error:
        if isinstance(error, UserError) and not (journal.path.exists() or recorder.earlier):
            # Nothing was answered, so the mended command may have the same folder.
            (recorder.folder / RECORD).unlink(missing_ok=True)
            raise
        recorder.rows = journal.rows
        recorder.write_tables()
        recorder.write_record()
        raise
    recorder.rows = journal.rows  # which hold the replies too
    recorder.finish("finished")
    journal.path.unlink()


def _learn(settings: Settings, recorder: RunWriter) -> None:
    from fidelity.policy import seeded_torch
    from fidelity_lab.runs.resuming import Resumable

    with seeded_torch(settings.seed, settings.threads):
        run = Resumable(settings, recorder)
        recorder.record["resolved"] = _resolved(run.learner)
        try:
            _follow(run.learner, run.worlds, recorder, run.save)
        except Diverged as error:
            _finish(run, recorder, "diverged")
            raise WorkFailed(
                f"{error} The run stopped at step {run.worlds.clock}, and its folder keeps what it "
                "had. A lower learning_rate usually helps."
            ) from None
        if uses_replay(settings) and not any(row["episode_end"] for row in recorder.rows):
            notify("No episode ever ended, so hindsight replay had no reward to raise.")
        _finish(run, recorder, "finished")
        run.forget()


def _resolved(learner: Learner) -> dict[str, object]:
    """The values that were chosen for unset settings."""
    policy, settings = learner.policy, learner.settings
    used = {name: settings.for_model(name, policy.base["embedded"]) for name in MODEL_DEFAULTS}
    return used | {"device": str(policy.device), "max_response_tokens": policy.max_response_tokens}


def _follow(
    agent: Agent, worlds: Lockstep, recorder: RunWriter, save: Callable[[], None] | None = None
) -> None:
    recorder.begin(worlds)
    next_save = time.monotonic() + SAVE_EVERY_SECONDS
    try:
        with progress(total=worlds.schedule.steps, initial=worlds.clock) as bar:
            for rows, log in updates(agent, worlds, on_step=recorder.add):
                if log:
                    recorder.add_update(log)
                mean = np.mean([row.reward for row in rows])
                bar.set_postfix_str(f"mean reward {mean:.3f}", refresh=False)
                bar.update(worlds.clock - bar.n)
                if save and (now := time.monotonic()) >= next_save:
                    save()
                    cost = time.monotonic() - now
                    next_save = now + max(SAVE_EVERY_SECONDS, cost / SAVING_OVERHEAD)
    finally:
        worlds.close()


def _finish(run: "Resumable", recorder: RunWriter, status: str) -> None:
    from fidelity_lab.runs.checkpoint import replace_checkpoint

    learner = run.learner
    memory = () if learner.settings.algorithm == "frozen" else learner.algorithm.memory
    replace_checkpoint(learner.policy, recorder.folder / "checkpoint", memory)
    recorder.finish(status)
