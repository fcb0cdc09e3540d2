"""The audit's and the dials' designs, on runs whose rewards are made up."""

import time

import numpy as np
import pandas as pd
import pytest

from fidelity.errors import UserError
from fidelity.metrics import Trace
from fidelity.statistics import Contrast, audit
from fidelity.tasks.registry import TASKS
from fidelity_lab.experiments import pairs
from fidelity_lab.experiments.audit import audit_tasks
from fidelity_lab.experiments.design import AUDITED, FOUR, TUNING_SEEDS, pairs_on
from fidelity_lab.experiments.dials import turn_dials
from fidelity_lab.experiments.pairs import Sides, each_at_its_best
from fidelity_lab.experiments.run_metrics import METRICS
from fidelity_lab.experiments.verdicts import _identity, _of_the_design, as_audited, judge_once
from fidelity_lab.runs.gathering import NotRecorded, _only_recorded, only_recorded, seeded
from fidelity_lab.runs.mode import Mode, in_mode


class MadeUp:
    """`episodic` loses 0.05, but nothing at half the kl_weight, and 0.01 at one gamma and lam."""

    recorded = False

    def __init__(self, settings):
        self.settings = settings
        phases = settings.task.schedule(settings.schedule, 2).phases
        level = settings.seed % 5 / 100 - 0.1 * abs(settings.kl_weight - 0.3)
        if settings.gae == "episodic":
            level += 0.015 if settings.kl_weight == 0.15 else -0.05
            level += 0.04 * ((settings.gamma, settings.lam) == (0.6, 0))
        lost = 0.2 * (settings.fisher_dropout == "reference")
        rewards = [level - lost * bool(phase.origin) for phase in phases for _ in range(2)]
        origins = {phase.label: phase.origin for phase in phases if phase.origin}
        self.trace = Trace(rewards, np.repeat([x.label for x in phases], 2), origins=origins)
        self.evaluations = pd.DataFrame(
            [(step, x.label, -lost * step) for step in range(0, 9, 2) for x in phases[:-1]],
            columns=["step", "configuration", "reward"],
        )

    def bounds(self):
        return None


def audit_task(task, *given, **named):
    return audit_tasks([task], *given, **named)[task]


@pytest.fixture
def asked(monkeypatch):
    calls = []

    def gather(variants, seeds, recorded=12, keep=(), **shared):
        if _only_recorded.get():
            raise NotRecorded
        seeds = range(seeds or recorded) if not isinstance(seeds, tuple) else seeds
        calls.append({k: [seeded(shared | v, s) for s in seeds] for k, v in variants.items()})
        return {name: list(map(MadeUp, group)) for name, group in calls[-1].items()}

    monkeypatch.setattr(pairs, "gather", gather)
    with in_mode(Mode(fresh_since=time.time())):
        yield calls


def test_each_side_is_retuned_on_one_grid_and_other_seeds(asked):
    found = audit_task("ticket_world")
    assert found.judged["gae"].difference.mean == pytest.approx(-0.05)
    assert found.judged["gae-retuned"].difference.mean == pytest.approx(0)
    row = found.rows["gae-retuned"]
    assert (row.changed[0].settings.kl_weight, row.reference[0].settings.kl_weight) == (0.15, 0.3)
    for side in ("default", *FOUR):
        tried = found.tunings[side].tried()
        assert [runs[0].settings.kl_weight for _, runs in tried] == [0.15, 0.3, 0.6]
        assert {tuple(x.settings.start_seed for x in runs) for _, runs in tried} == {TUNING_SEEDS}
    assert [run.settings.seed for run in row.changed] == list(range(12))


def test_gae_takes_its_best_gamma_and_lam_against_the_untuned_default(asked):
    found = audit_task("ticket_world")
    changed, reference = (found.rows["gae-tuned"][side][0].settings for side in (1, 2))
    assert (changed.gamma, changed.lam, reference.changed()) == (0.6, 0, {})
    assert found.judged["gae-tuned"].difference.mean == pytest.approx(-0.01)
    assert "gae-tuned" not in audit_task("ticket_world", settings={"lam": 0.5}).rows


def test_a_comparison_that_comes_twice_or_backwards_is_one_test():
    def arm(clip, rewards):
        runs = [MadeUp(seeded({"clip": clip}, seed)) for seed in range(3)]
        for run, reward in zip(runs, rewards, strict=True):
            run.trace = Trace([reward] * 9, ["a"] * 9)
        return runs

    none, some, noise = arm(0.1, [0, 0, 0]), arm(0.2, [3, 4, 5]), arm(0.3, [-1, 0, 1])
    # Its p-value is 0.020: a discovery among two tests, and not among three.
    twice = {"a": Contrast(noise, none), "b": Contrast(none, noise), "c": Contrast(some, none)}
    judged = judge_once(twice)
    assert judged["c"].nonzero and not audit(twice)["c"].nonzero
    assert (judged["a"].by_seed, judged["b"].by_seed) == ([-1, 0, 1], [1, 0, -1])


def test_the_whole_wait_is_estimated_first_and_every_task_is_checked_first(asked, capsys):
    audit_tasks(["ticket_world", "allocation_inbound"], change={"clip": 0.1})
    # 2 sides on 3 seeds: on both tasks as they are, and on the first at three weights and the best.
    assert capsys.readouterr().err.startswith("In all, up to 36 runs to train: about ")
    asked.clear()
    with pytest.raises(UserError, match="On allocation_inbound, change leaves"):
        audit_tasks(["ticket_world", "allocation_inbound"], change={"kl_weight": 0.2})
    assert asked == []


def test_ewc_is_judged_on_forgetting_under_a_schedule_with_a_revisit(asked):
    both = audit_tasks(
        ["ticket_world", "scheduling_outbound"], margin=0.1, settings={"kl_weight": 0}
    )
    found = both["scheduling_outbound"]
    lengths = {name: len(found.rows[name].reference[0].trace.occurrences) for name in found.rows}
    fisher = ["fisher_dropout", "fisher_dropout-protocol"]
    assert lengths == dict.fromkeys([*FOUR, "four", "gae-tuned"], 3) | dict.fromkeys(fisher, 4)
    assert found.judged["fisher_dropout"].verdict == "beyond the margin"
    assert found.judged["gae"].verdict == "within the margin"
    tested = [name for name, each in found.judged.items() if each.counted]
    assert tested == ["gae", "four", *fisher, "gae-tuned"]  # the rest are identities here
    first = both["ticket_world"]
    assert first.rows["fisher_dropout"].metric == "snapshot_forgetting"
    assert first.judged["fisher_dropout"].difference.mean == pytest.approx(0.4)
    assert first.judged["fisher_dropout-protocol"].difference.mean == pytest.approx(0.2)


def test_the_original_is_set_against_everything_mended(asked):
    found = audit_task("ticket_world", seeds=2, retune=False)
    before, after = (found.rows["ppo_ewc"][side][0].settings for side in (2, 1))
    assert (before.fisher_dropout, before.gae) == ("reference", "degenerate")
    assert (after.fisher_dropout, after.gae, after.parameter_scope) == (
        "disabled",
        "episodic",
        "all",
    )
    assert all(found.rows["ppo_lcm"][side][0].settings.wire_prefix for side in (1, 2))
    assert str(found.rankings["reported"]) == "ppo = ppo_her = ppo_lcm > ppo_ewc"
    assert (len(found.rankings["reported"].separated), found.rankings["mended"].separated) == (
        3,
        [],
    )


def test_any_setting_can_be_audited_with_others_on_both_sides(asked):
    found = audit_task("allocation_inbound", 2, 5, None, {"epochs": "3"}, {"clip": "0.1"})
    assert list(found.rows) == ["change", "change-retuned"]
    changed, reference = (found.rows["change"][side][0].settings for side in (1, 2))
    assert (changed.clip, changed.epochs, reference.clip, reference.epochs) == (0.1, 3, 0.2, 3)


@pytest.mark.parametrize(
    ("given", "phrase"),
    [
        ({"settings": {"gae": "episodic"}}, "varies gae"),
        ({"settings": {"clip": 0.3}, "change": {"clip": 0.1}}, "varies clip"),
        ({"change": {"seed": 4}}, "the parameter seeds"),
        ({"change": {"clip": 0.2}}, "as it was"),
        ({"change": {"clpi": 0.1}}, "Did you mean 'clip'"),
    ],
)
def test_a_mistake_is_refused_before_any_run(asked, given, phrase):
    with pytest.raises(UserError, match=phrase):
        audit_task("ticket_world", **given)
    assert asked == []


def test_a_dial_at_its_default_is_the_audits_own_comparison(asked):
    curves = turn_dials(retune=False)
    rows = audit_tasks(AUDITED, retune=False)
    for name, usual, task, row in [
        ("gate", 0.5, "scheduling_outbound", "action_tokens"),
        ("behaviour_pass", 0.1, "scheduling_outbound", "old_policy_pass"),
        ("ratio", 4, "allocation_outbound", "ratio"),
        ("fisher", 0.1, "ticket_world", "fisher_dropout"),
    ]:
        for ours, theirs in zip(
            curves["curve", name][usual], rows[task].rows[row][1:3], strict=True
        ):
            assert [x.settings for x in ours] == [x.settings for x in theirs]


def test_a_seed_takes_the_weight_that_was_best_on_the_other_seeds():
    def arm(weight, rewards):
        runs = [MadeUp(seeded({"kl_weight": weight}, seed)) for seed in range(3)]
        for run, reward in zip(runs, rewards, strict=True):
            run.trace = Trace([reward] * 3, ["a"] * 3)
        return runs

    # The first seed's 9 makes 0.1 the best for the other two, and not for itself.
    crossed = {
        x: Sides(arm(x, a), arm(x, b))
        for x, a, b in [(0.1, [9, 0, 0], [0] * 3), (0.3, [1] * 3, [1] * 3)]
    }
    weights = [[run.settings.kl_weight for run in side] for side in each_at_its_best(crossed)]
    assert weights == [[0.3, 0.1, 0.1], [0.3, 0.3, 0.3]]


def test_each_dials_sides_differ_in_the_flip_alone(asked):
    dropouts = {"attention_dropout", "lora_dropout"}  # which cannot act on the side that lacks them
    differ = {}
    for (_, name), points in turn_dials(retune=False).items():
        ours, theirs = (side[0].settings.model_dump() for side in points[max(points)])
        differ[name] = {x for x in ours if ours[x] != theirs[x]} - dropouts
    assert differ == {
        "gae": {"gae"},
        "gate": {"action_tokens"},
        "ratio": {"ratio"},
        "behaviour_pass": {"old_policy_pass"},
        "fisher": {"fisher_dropout"},
        "replay": {"algorithm", "replay_seed"},
    }


@pytest.mark.parametrize(
    ("values", "phrase"),
    [({"gea": [1]}, "Did you mean 'gae'"), ({"gae": []}, "no values"), ({"ratio": [9]}, "queues")],
)
def test_a_bad_dial_is_refused_before_any_run(asked, values, phrase):
    with pytest.raises(UserError, match=phrase):
        turn_dials(values=values)
    assert asked == []


def test_the_six_metrics_of_a_run_worked_by_hand():
    run = MadeUp(seeded({}, 0))
    labels = ["a", "a", "b", "b", "a", "a"]
    run.trace, run.bounds = Trace([1, 1, 0, 1, 0.5, 0.5], labels), lambda: {"a": 1, "b": 1}
    found = {name: metric.measure(run) for name, metric in METRICS.items()}
    assert found["reward"] == pytest.approx(4 / 6)
    assert (found["forgetting"], found["gap"], found["adaptation"]) == (0.5, 0, 1.5)


def test_a_chapter_gets_the_audits_own_verdict_on_a_recorded_flip():
    with only_recorded():
        book = audit_task("ticket_world")
    pairs = {name: Contrast(*book.rows[name][1:3]) for name in ("ratio", "replay_seed")}
    judged = as_audited(pairs)
    assert judged["ratio"] == book.judged["ratio"]
    assert judged["replay_seed"].counted is False


@pytest.mark.parametrize("task", TASKS)
def test_the_record_has_the_whole_design_so_its_verdicts_share_one_correction(task):
    """With one run missing, each page would correct only for its own comparisons."""
    with only_recorded():
        runs = pairs.gather_pairs(dict(enumerate(pairs_on(task))))
    known = _of_the_design(task, "the book's")
    assert all(_identity(Contrast(*sides)) in known for sides in runs.values())
