"""How the library behaves under one arm's settings, as numbers that rounding hardly moves.

A whole run cannot be compared across processors: one rounded probability changes one token, and
the runs part. So the probes never let a sample feed back. The worlds are played by scripts, and
the policy learns from the scripts' responses.
"""

import functools
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import torch

from fidelity.algorithms import context
from fidelity.policy import seeded_torch
from fidelity.policy.imitation import lessons, supervised_policy, syllabus
from fidelity.policy.language_policy import Response
from fidelity.settings import MODEL_DEFAULTS, SCRIPTED, Settings
from fidelity.tasks import Lockstep, format_response
from fidelity.tasks.outcomes import as_row, step_means
from fidelity.training import Learner, Script, updates
from fidelity_lab.runs import load_checkpoint, save_checkpoint
from fidelity_lab.runs.record.arms import UPDATES, arm_name, long_probed
from fidelity_lab.store.digests import digest

Probe = dict[str, Any]
TRIALS = 2
"""Rounding can tip a ratio over the clip. That is rare, so a real change must show in each."""
TOLERANCE, NOISE = 2e-3, 2e-5  # a part of a series' largest value, and an amount
FEW_COPIES, SHORT, LONG = 4, 3, 33  # long enough to fill EWC's pool
SMALL_START = {"supervised_steps": 25, "supervised_rows": 16}
MALFORMED = ("no idea", format_response("nothing", "x"))
_WORLD = {
    *("environment", "task_options", "delayed_share"),
    *("reward", "schedule", "steps_per_configuration"),
}


def probe(settings: Settings, keep: Sequence[str], trial: int) -> Probe:
    """Named series of numbers, and hashes of what must be exactly the same."""
    replay = {"replay_seed": trial} if settings.replay_seed == settings.seed else {}
    settings = settings.replace(seed=trial, start_seed=trial, **replay)
    world = Settings(**settings.model_dump(include=_WORLD), seed=trial, copies=FEW_COPIES)
    found = _worlds(world, tuple(name for name in keep if name != UPDATES))
    if settings.algorithm not in SCRIPTED:
        folder, start = _start(*_small_syllabus(settings))
        found = found | start | _learning(settings, folder.name)
    return found


def differences(then: Probe, now: Probe) -> list[str]:
    """The names of the earlier probe's parts that are now otherwise. A new part is no change."""
    return [name for name, value in then.items() if not _alike(value, now.get(name))]


def _alike(then: Any, now: Any) -> bool:
    if not (isinstance(then, list) and isinstance(now, list) and len(then) == len(now)):
        return bool(then == now)
    allowed = TOLERANCE * np.abs(then).max(initial=0) + NOISE
    return bool((np.abs(np.subtract(then, now)) <= allowed).all())


def _series(values: Any) -> list[float]:
    """At most six means, since the record keeps them."""
    parts = np.array_split(np.asarray(values, dtype=float), min(len(values), 6))
    return [float(f"{part.mean():.6g}") for part in parts]


@functools.cache
def _worlds(settings: Settings, measures: tuple[str, ...]) -> Probe:
    worlds, rows = Lockstep(settings), []
    scripts = itertools.cycle([Script(settings.replace(algorithm=name)) for name in SCRIPTED])
    while worlds.clock < worlds.schedule.steps:
        if worlds.clock % 20 == 19:
            rows += worlds.step([MALFORMED[copy % 2] for copy in range(settings.copies)])
        else:
            rows += next(scripts).act(worlds)
    outcomes = pd.DataFrame(map(as_row, rows))

    def measured(name: str) -> Any:
        if not name.startswith("reward:"):
            return step_means(outcomes, name)
        spec = settings.task.reward(name.removeprefix("reward:"))
        return [spec.reward(row.outcome) for row in rows]

    def exactly(values: Any) -> str:  # sums of a few doubles, which no processor rounds this far
        return f"{np.dot(values, np.linspace(1, 2, len(values))):.9g}"

    said = [(x.observation, x.response, x.configuration, x.terminated, x.truncated) for x in rows]
    return {
        "the worlds' prompts and the scripts' responses": digest(said),
        "the schedule": digest(worlds.schedule.to_data()),
        "the worlds' rewards": exactly(outcomes["reward"]),
        **{f"the measure {name}": exactly(measured(name)) for name in measures},
    }


def _small_syllabus(settings: Settings) -> tuple[Settings, str]:
    """The start's settings with few lessons and steps, and a hash of the sizes that they hide."""
    plan = syllabus(settings)
    sizes = [settings.for_model(name, embedded=True) for name in MODEL_DEFAULTS]
    hidden = digest([sizes[1:], plan.settings.copies, plan.schedule.to_data(), plan.words])
    return plan.settings.replace(**SMALL_START, schedule=settings.schedule), hidden


@functools.cache
def _start(settings: Settings, sizes: str) -> tuple[Any, Probe]:
    plan = syllabus(settings)
    pairs = lessons(plan.settings.replace(copies=2 * FEW_COPIES), plan.schedule)
    policy, folder = supervised_policy(plan, pairs), tempfile.TemporaryDirectory()
    save_checkpoint(policy, folder.name)
    with torch.no_grad(), policy.dropout(False):
        tokens = policy.tokens(*zip(*pairs[::8], strict=True))
        taught = policy(tokens).log_probs[tokens.response_mask]
    return folder, {
        "the supervised start's size and course": sizes,
        "the teacher's lessons": digest([pairs, policy.max_response_tokens]),
        "what the supervised start learns": _series(taught),
    }


def _learning(settings: Settings, start: str) -> Probe:
    plain = arm_name(settings) in long_probed(settings.algorithm)
    settings = settings.replace(steps_per_configuration=LONG if plain else SHORT)
    warm_up_steps = context.WARMUP_STEPS  # Adam magnifies rounding once it has converged
    with seeded_torch(settings.seed, 1), mock.patch.object(context, "WARMUP_STEPS", 15):
        policy, worlds = load_checkpoint(start, settings), Lockstep(settings)
        learner, sample, rng = Learner(settings, policy), policy.sample, np.random.default_rng(0)
        drawn: list[Response] = []

        def scripted(prompts: Sequence[str], generator: torch.Generator) -> Iterator[Response]:
            if not drawn:
                drawn.extend(sample(prompts[:8], generator))
            good, fair = worlds.scripted("oracle", rng), worlds.scripted("teacher", rng)
            texts = [
                (a, b, b)[copy % 3] for copy, (a, b) in enumerate(zip(good, fair, strict=True))
            ]
            texts[-1] = MALFORMED[worlds.clock % 2]
            ids = policy.tokenizer(texts, add_special_tokens=False)["input_ids"]
            for prompt, own, text in zip(prompts, ids, texts, strict=True):
                yield Response(policy.encode(prompt), [*own, *policy.end_tokens[:1]], text)

        policy.sample = lambda *given: list(scripted(*given))  # type: ignore[method-assign]
        log = pd.DataFrame([update.log for update in updates(learner, worlds)])
        drawn += sample(worlds.observations[:8], torch.Generator().manual_seed(0))
    sampled = digest([[response.ids, response.text] for response in drawn])
    logged = {f"the update log's {name}": _series(values) for name, values in log.items()}
    warmed = {"the length of LCM's warm-up": warm_up_steps} if settings.lcm_warmup else {}
    return {"the policy's samples": sampled} | warmed | logged
