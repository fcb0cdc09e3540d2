"""The published configurations, the built-in schedules, and schedules from YAML."""

import pytest

from fidelity.errors import UserError
from fidelity.tasks import parse_action
from fidelity.tasks.tickets import CONFIGURATIONS, TicketWorld, load_schedule

# As source B gives them: arrival rate, failure mix, and priorities from low to critical.
PUBLISHED = {
    "baseline": (
        0.2,
        "missing_data 25, stale_data 20, format_change 15, rate_limit 10, dependency_failure 10, "
        "invalid_state 10, partial_data 10",
        [40, 40, 15, 5],
    ),
    "edi_spike": (
        0.6,
        "format_change 35, missing_data 25, duplicate_data 15, invalid_state 15, "
        "dependency_failure 10",
        [10, 30, 40, 20],
    ),
    "infra_degradation": (
        0.5,
        "rate_limit 30, dependency_failure 30, timing_issue 20, partial_data 10, stale_data 10",
        [40, 40, 15, 5],
    ),
    "financial_pressure": (
        0.35,
        "missing_data 20, format_change 20, stale_data 20, invalid_state 20, partial_data 20",
        [5, 25, 45, 25],
    ),
    "workforce_constrained": (
        0.4,
        "rate_limit 25, missing_data 20, dependency_failure 20, timing_issue 20, partial_data 15",
        [20, 35, 30, 15],
    ),
}
STORM = """\
phases:
  - baseline
  - {label: storm, steps: 2}
  - {label: calm again, steps: 3, origin: baseline}
  - storm_revisit
configurations:
  storm:
    arrival_rate: 1.5
    failures: {rate_limit: 1}
    priorities: {high: 1, critical: 0}
    remedies: {rate_limit: failover}
"""


def load(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "mine.yaml"
    path.write_bytes(text.encode(encoding))
    return load_schedule(path, steps_per_configuration=4)


def outline(schedule):
    return [(phase.label, phase.steps, phase.origin) for phase in schedule.phases]


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_configurations_are_the_published_ones(name):
    (rate, failures, priorities), ours = PUBLISHED[name], CONFIGURATIONS[name]
    assert ours.arrival_rate == rate
    assert ours.failures == {kind: int(n) for kind, n in map(str.split, failures.split(", "))}
    assert [ours.priorities[x] for x in ("low", "medium", "high", "critical")] == priorities


@pytest.mark.parametrize(
    ("name", "labels"), [("short", ["baseline", "edi_spike"]), ("suite", list(PUBLISHED))]
)
def test_a_built_in_schedule_ends_by_revisiting_baseline(name, labels):
    schedule = load_schedule(name, 7)
    expected = [(label, 7, None) for label in labels] + [("baseline_revisit", 7, "baseline")]
    assert outline(schedule) == expected
    assert schedule.phases[-1].configuration == CONFIGURATIONS["baseline"]
    assert schedule.regimes == labels


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_gives_lengths_origins_and_configurations(tmp_path, encoding):
    schedule = load(tmp_path, STORM.replace("\n", "\r\n"), encoding)
    assert outline(schedule) == [
        ("baseline", 4, None),
        ("storm", 2, None),
        ("calm again", 3, "baseline"),
        ("storm_revisit", 4, "storm"),
    ]
    assert schedule.steps == 13
    rates = [schedule.at(step).configuration.arrival_rate for step in range(15)]
    assert rates == [0.2] * 4 + [1.5] * 2 + [0.2] * 3 + [1.5] * 6


def test_the_world_follows_a_configuration_of_the_users(tmp_path):
    world = TicketWorld(load(tmp_path, STORM.replace("  - baseline\n", "")))
    assert "failure=rate_limit priority=high" in world.reset(seed=0)[0]
    world.step(world.oracle_action())
    assert parse_action(world.oracle_action()) == "failover"


@pytest.mark.parametrize("label", ["no", "010", "1.50", "嵐", "Größe"])
def test_a_label_stays_text(tmp_path, label):
    assert load(tmp_path, STORM.replace("storm", label)).phases[1].label == label


def test_a_file_may_replace_a_built_in_configuration_for_itself_alone(tmp_path):
    assert (
        load(tmp_path, STORM.replace("storm", "edi_spike")).at(4).configuration.arrival_rate == 1.5
    )
    assert load_schedule("short", 4).at(4).configuration.arrival_rate == 0.6


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        (STORM, "", "phases is missing"),
        (STORM, "phases: []", "at least 1"),
        (STORM, "phases: baseline", "be a list"),
        ("phases", "phase", "Did you mean 'phases'"),
        ("- baseline", "- basline", "Did you mean 'baseline'"),
        ("origin: baseline", "origin: basline", "Did you mean 'baseline'"),
        ("- storm_revisit", "- {label: storm, origin: baseline}", "'storm' has two origins"),
        ("steps: 2", "steps: 0", "item 2, steps is '0'"),
        ("steps: 2", "steps: 2.5", "item 2, steps is '2.5'"),
        ("steps: 2", "steps: 99999999999", "item 2, steps is '99999999999'"),
        ("steps: 2", "step: 2", "step is not a known name"),
        ("1.5", "-1", "arrival_rate is '-1'"),
        ("1.5", "1,5", "arrival_rate is '1,5'"),
        ("1.5", "nan", "arrival_rate is 'nan'"),
        ("    arrival_rate: 1.5\n", "", "arrival_rate is missing"),
        ("rate_limit: 1", "rate_limt: 1", "Did you mean 'rate_limit'"),
        ("rate_limit: 1", "rate_limit: 0", "at least one share"),
        ("rate_limit: 1", "rate_limit: -1", "rate_limit is '-1'"),
        ("high: 1", "urgent: 1", "Unknown priority 'urgent'"),
        ("failover", "fail_over", "Did you mean 'failover'"),
        ("  - baseline", "\t- baseline", "line 2"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, old, new, phrase):
    with pytest.raises(UserError, match=r"mine\.yaml") as refusal:
        load(tmp_path, STORM.replace(old, new))
    assert phrase in str(refusal.value)


def test_a_misspelt_schedule_and_a_missing_file_are_told_apart(tmp_path):
    with pytest.raises(UserError, match="Did you mean 'suite'"):
        load_schedule("suit")
    with pytest.raises(UserError, match=r"Cannot read .*absent\.yaml"):
        load_schedule(tmp_path / "absent.yaml")
