"""The audit's and the dials' designs, on runs whose rewards are made up."""

import time

import numpy as np
import pytest

from fidelity.errors import UserError
from fidelity.metrics import Trace
from fidelity.statistics import Contrast
from fidelity_lab.experiments import audit as audit_design
from fidelity_lab.experiments import dials
from fidelity_lab.experiments.audit import TUNING_SEEDS, as_audited, audit_tasks
from fidelity_lab.experiments.dials import turn_dials
from fidelity_lab.experiments.run_metrics import METRICS
from fidelity_lab.runs.gathering import only_recorded, seeded
from fidelity_lab.runs.mode import Mode, in_mode


class MadeUp:
    """`episodic` loses 0.05 at the usual kl_weight, and nothing at half of it."""

    recorded = False

    def __init__(self, settings):
        self.settings = settings
        phases = settings.task.schedule(settings.schedule, 2).phases
        level = settings.seed % 5 / 100 - 0.1 * abs(settings.kl_weight - 0.3)
        if settings.gae == "episodic":
            level += 0.015 if settings.kl_weight == 0.15 else -0.05
        lost = 0.2 * (settings.fisher_dropout == "reference")
        rewards = [level - lost * bool(phase.origin) for phase in phases for _ in range(2)]
        origins = {phase.label: phase.origin for phase in phases if phase.origin}
        self.trace = Trace(rewards, np.repeat([x.label for x in phases], 2), origins=origins)

    def bounds(self):
        return None


def audit_task(task, *given, **named):
    return audit_tasks([task], *given, **named)[task]


@pytest.fixture
def asked(monkeypatch):
    calls = []

    def gather(variants, seeds, recorded=12, **shared):
        seeds = range(seeds or recorded) if not isinstance(seeds, tuple) else seeds
        calls.append({k: [seeded(shared | v, s) for s in seeds] for k, v in variants.items()})
        return {name: list(map(MadeUp, group)) for name, group in calls[-1].items()}

    for module in (audit_design, dials):
        monkeypatch.setattr(module, "gather", gather)
    monkeypatch.setattr(audit_design, "_tuned_in_the_record", lambda *given: False)
    with in_mode(Mode(fresh_since=time.time())):
        yield calls


def test_each_side_is_retuned_on_one_grid_and_other_seeds(asked):
    found = audit_task("ticket_world")
    assert found.judged["gae"].difference.mean == pytest.approx(-0.05)
    assert found.judged["gae-retuned"].difference.mean == pytest.approx(0)
    row = found.rows["gae-retuned"]
    assert (row.changed[0].settings.kl_weight, row.reference[0].settings.kl_weight) == (0.15, 0.3)
    assert {tuple(scores) for scores in found.tuning.values()} == {(0.15, 0.3, 0.6)}
    (tuning,) = (call for call in asked if len(call) == 15)
    assert {x.seed for group in tuning.values() for x in group} == set(TUNING_SEEDS)
    assert [x.start_seed for x in next(iter(tuning.values()))] == [0, 1, 2]
    assert [run.settings.seed for run in row.changed] == list(range(12))


def test_a_row_that_tuning_leaves_as_it_was_is_not_tested_twice(asked):
    found = audit_task(
        "ticket_world", change={"algorithm": "ppo_ewc", "fisher_dropout": "reference"}
    )
    assert (len(found.rows), found.tests) == (2, 1)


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
    assert lengths == dict.fromkeys([*audit_design.FOUR, "four"], 3) | {"fisher_dropout": 4}
    assert [each.settings.steps_per_configuration for each in both.values()] == [120, 60]
    assert found.rows["fisher_dropout"].metric == "forgetting"
    assert found.judged["fisher_dropout"].difference.mean == pytest.approx(0.2)
    assert found.judged["fisher_dropout"].verdict == "beyond the margin"
    assert found.judged["gae"].verdict == "within the margin"
    assert found.tests == 3  # gae, all four and fisher_dropout: the rest are identities here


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


def test_each_dial_has_four_values_and_its_sides_differ_in_the_flip_alone(asked):
    dropouts = {"attention_dropout", "lora_dropout"}  # which cannot act on the side that lacks them
    differ = {}
    for name, points in turn_dials().items():
        assert len(points) == 4 and len(points[0].changed) == 8
        ours, theirs = (points[-1][side][0].settings.model_dump() for side in (1, 2))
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
