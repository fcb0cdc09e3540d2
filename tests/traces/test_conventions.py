import numpy as np
import pytest

from fidelity.errors import UserError
from fidelity.metrics import Trace
from fidelity_lab.traces.reconcile import traces_and_bounds
from fidelity_lab.traces.reconcile.conventions import every_convention
from fidelity_lab.traces.reconcile.reported import reproduce
from fidelity_lab.traces.reconcile.traps import find_traps

REWARDS = [0.1, 0.2, 0.4, 0.5, 0.6, 0.8, 0.0, 0.0, 0.9, 0.9]
LABELS = [*["a"] * 6, "b", "b", "a_revisit", "a_revisit"]
TRACE = Trace(REWARDS, LABELS, origins={"a_revisit": "a"})
MEASURED = every_convention(TRACE, upper_bound=0.9)


def values(metric, place, measured=MEASURED):
    rows = measured[(measured["metric"] == metric) & (measured["place"] == place)]
    assert rows["convention"].is_unique
    return dict(zip(rows["convention"], rows["value"], strict=True))


@pytest.mark.parametrize(
    ("metric", "place", "convention", "by_hand"),
    [
        ("gap", "a", "the protocol", 0.1),
        ("gap", "a", "tail rounded up", 0.2),
        ("gap", "a", "3 × bound", 1.9),
        ("gap", "a", "revisit under its origin's label + bound less settled reward", 0.1),
        ("gap", "a", "tail rounded up + 3 × bound", 2.0),
        ("reward", "a", "the protocol", 2.6 / 6),
        ("reward", "a", "revisit under its origin's label", 4.4 / 8),
        ("forgetting", "a", "the protocol", 2.6 / 6 - 0.9),
        ("forgetting", "a", "earlier metrics", 0.9 - 2.6 / 6),
        ("forgetting", "a", "revisit as a new configuration", np.nan),
        ("stability", "a", "one visit alone", 1 / 15),
        ("stability", "a", "earlier metrics", (1 / 15) ** 0.5),
        ("adaptation", "b", "ceiling anchor, post_shift window", 4),
        ("adaptation", "b", "ceiling anchor, segment window", np.nan),
    ],
)
def test_conventions_give_the_hand_worked_values(metric, place, convention, by_hand):
    assert values(metric, place)[convention] == pytest.approx(by_hand, nan_ok=True)


def test_a_revisit_that_lacks_an_origin_is_tried_with_one():
    found = values("forgetting", "a", every_convention(Trace(REWARDS, LABELS)))
    assert np.isnan(found["the protocol"])
    assert found["origin taken from the label's name"] == pytest.approx(2.6 / 6 - 0.9)


def test_post_shift_is_left_out_aloud_when_it_is_too_dear(monkeypatch, capsys):
    monkeypatch.setattr(traces_and_bounds, "MAX_POST_SHIFT_ROWS", 5)  # the windows hold 4 and 2
    assert not every_convention(TRACE)["convention"].str.contains("post_shift").any()
    assert "left out" in capsys.readouterr().err


def test_the_digits_given_decide_what_matches():
    def ways(value):
        return set(reproduce(MEASURED, "forgetting", value)["convention"])

    assert ways("0.47") == ways(0.5) == ways("0.4667") == {"earlier metrics"}
    assert ways("0.50") == ways("0.46") == set()
    assert ways("\u22120.47") == {"the protocol", "revisit under its origin's label"}


def test_the_search_tries_means_and_censored_times():
    runs = [Trace([1, 3], ["a", "b"]), Trace([2, 10], ["a", "b"])]
    found = reproduce(every_convention(runs), "reward", "4.0")
    assert found[["place", "run"]].to_numpy().tolist() == [["mean over all", "mean"]]
    capped = reproduce(MEASURED, "recovery", "2.0").query("place == 'b'").set_index("convention")
    assert capped.loc["ceiling anchor, segment window", "censored"]


@pytest.mark.parametrize(("metric", "value"), [("gaps", 1), ("gap", "nan"), ("gap", "0,1")])
def test_a_bad_question_is_refused(metric, value):
    with pytest.raises(UserError):
        reproduce(MEASURED, metric, value)


def test_each_trap_is_named_where_it_applies_and_only_there():
    def named(source, bound=1.0):
        return {trap.name: trap.places for trap in find_traps(source, bound)}

    healthy = Trace(
        np.repeat([0.9, 0.8, 0.7], 5), np.repeat(["a", "b", "c"], 5), origins={"c": "a"}
    )
    assert named(healthy) == {}
    assert named(healthy, None) == {"no bound": []}
    assert named(healthy, {"a": 0.8}) == {"a bound that is exceeded": ["a"], "no bound": ["b"]}
    assert named(healthy, {"a": 1, "b": 0})["a bound that is not positive"] == ["b"]
    assert named(TRACE) == {
        "rewards never positive": ["b"],
        "a ceiling never approached": ["b"],
        "tails that differ": ["a"],
    }
    assert named(Trace([1], ["a"])) == {"no revisit": [], "no shift": []}
    assert named(Trace([1] * 6, list("aabbaa"))) == {"a revisit under the same label": ["a"]}
    assert named(Trace([1] * 3, list("abc"))) == {"no revisit": [], "visits of one row": []}
    assert named(Trace([1] * 10, list("aabbaabbcc"), origins={"c": "a"}))["a third visit"] == ["a"]
    assert "a third visit" not in named(Trace([1] * 8, list("aabbaacc"), origins={"c": "a"}))
    assert named(Trace(REWARDS, LABELS))["a revisit with no origin"] == ["a_revisit"]
    assert "runs on different schedules" in named([healthy, TRACE])
