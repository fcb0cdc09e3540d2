from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from fidelity.errors import UserError
from fidelity.metrics import Trace
from fidelity.settings import Settings
from fidelity.statistics import Contrast, audit
from fidelity.statistics.audits import (
    BEYOND,
    CANNOT_TELL,
    NOT_ZERO,
    WITHIN,
    Differences,
    judge,
    p_values,
    rank_together,
)
from fidelity.statistics.intervals import prediction_half_width


def runs(*means):
    return [
        SimpleNamespace(trace=Trace([mean] * 4, ["a"] * 4), settings=Settings(seed=seed))
        for seed, mean in enumerate(means)
    ]


def with_p(p):
    """Eight differences whose two-sided p-value against zero is this."""
    spread = np.tile([-1.0, 1.0], 4)
    return spread + stats.t.isf(p / 2, 7) * stats.sem(spread)


def simulated(truths, trials, deviation=0.5, shared=0.0):
    """Each audit's verdicts, with a margin of 1. `shared` is the noise of a common reference."""
    rng = np.random.default_rng(0)
    for _ in range(trials):
        common = rng.normal(0, shared, 8)
        rows = (Differences(rng.normal(x, deviation, 8) - common, 1) for x in truths)
        yield list(judge(dict(enumerate(rows))).values())


@pytest.mark.parametrize(
    ("middle", "half", "verdict"),
    [
        *[(0.03, 0.019, BEYOND), (-0.03, 0.019, BEYOND), (0.03, 0.021, NOT_ZERO)],
        *[(0.005, 0.004, WITHIN), (0, 0.009, WITHIN), (-0.008, 0.004, NOT_ZERO)],
        *[(0, 0.011, CANNOT_TELL), (0.03, 0.031, CANNOT_TELL)],
    ],
)
def test_alone_a_verdict_is_where_the_95_per_cent_interval_lies(middle, half, verdict):
    spread = half / 12.7062  # Student's t on one degree of freedom
    found = judge({"x": Differences([middle - spread, middle + spread], 0.01)})["x"]
    assert found.verdict == verdict
    assert found.difference.high == pytest.approx(middle + half)


def test_the_p_values_are_scipys():
    values = np.random.default_rng(1).normal(0.7, 0.5, 9)
    assert p_values(values, 0.4)[:2] == pytest.approx(
        (
            stats.ttest_1samp(values, 0).pvalue,
            2 * stats.ttest_1samp(values, 0.4, alternative="greater").pvalue,
        )
    )
    within = 2 * stats.ttest_1samp(values, 1.2, alternative="less").pvalue
    assert p_values(values, 1.2)[2] == pytest.approx(within)


def test_one_seed_settles_nothing_and_equal_differences_settle_all():
    found = judge({"one": Differences([5.0], 1), "equal": Differences([5.0, 5.0], 1)})
    assert [each.verdict for each in found.values()] == [CANNOT_TELL, BEYOND]
    assert judge({}) == {}


def test_discoveries_are_benjamini_and_hochbergs():
    """Of four, the k-th smallest p may be k times 0.0125: 0.024 passes, and 0.04 does not."""
    rows = {p: Differences(with_p(p), 0.01) for p in (0.02, 0.024, 0.04, 0.5)}
    assert [each.nonzero for each in judge(rows).values()] == [True, True, False, False]


def test_a_placebo_and_an_identity_are_left_out_of_the_count():
    zeros, noise = runs(*[0.0] * 8), runs(*with_p(0.9))
    rows = {"real": Contrast(runs(*with_p(0.04)), zeros), "same": Contrast(zeros, zeros)}
    found = audit(rows | {"other": Contrast(noise, zeros, placebo=True)})
    assert [each.counted for each in found.values()] == [True, False, False]
    assert found["real"].nonzero
    assert (found["same"].verdict, found["same"].identical) == (WITHIN, True)
    assert not audit(rows | {"other": Contrast(noise, zeros)})["real"].nonzero


def test_the_measure_and_margin_are_the_contrasts_and_crossed_seeds_are_refused():
    changed, reference = runs(0.3, 0.4), runs(0.1, 0.2)
    doubled = Contrast(changed, reference, lambda run: 2 * run.trace.rewards[0], margin=0.5)
    found = audit({"x": doubled, "y": Contrast(changed, reference)})
    assert found["x"].by_seed == pytest.approx([0.4, 0.4])
    assert [(x.verdict, x.margin) for x in found.values()] == [(WITHIN, 0.5), (BEYOND, 0.01)]
    with pytest.raises(UserError, match="seed by seed"):
        audit({"x": Contrast(changed[::-1], reference)})


@pytest.mark.parametrize("shared", [0.0, 0.5])
def test_an_audit_of_nothing_discovers_something_one_time_in_twenty(shared):
    audits = list(simulated([0] * 10, 500, shared=shared))
    assert 0.01 < np.mean([any(each.nonzero for each in found) for found in audits]) < 0.075
    uncorrected = [any(each.difference.excludes_zero for each in found) for found in audits[:100]]
    assert np.mean(uncorrected) > 0.15


def test_an_effect_under_the_margin_is_not_called_beyond_it():
    found = [each for (each,) in simulated([0.75], 500)]
    assert np.mean([each.verdict == BEYOND for each in found]) < 0.01
    shortcut = [x.difference.excludes_zero and x.difference.high > 1 for x in found]
    assert sum(shortcut) > 250


@pytest.mark.parametrize("verdict", [BEYOND, WITHIN])
def test_an_effect_at_the_margin_is_rarely_put_on_either_side(verdict):
    audits = simulated([1] * 10, 300)
    assert np.mean([any(each.verdict == verdict for each in found) for found in audits]) < 0.05


def test_among_real_effects_few_verdicts_are_false_and_large_effects_are_found():
    truths, shares, found_large = [0] * 5 + [0.5, 0.9, 1.1, 2, 3], [], []
    for found in simulated(truths, 300):
        wrong = [
            {BEYOND: x <= 1, WITHIN: x >= 1, NOT_ZERO: x == 0}[each.verdict]
            for x, each in zip(truths, found, strict=True)
            if each.verdict != CANNOT_TELL
        ]
        shares.append(np.mean(wrong))
        found_large.append(found[-1].verdict == BEYOND)
    assert np.mean(shares) < 0.05
    assert np.mean(found_large) > 0.95


def test_rankings_share_the_rate_and_a_tie_is_not_a_test():
    zeros = [0.0] * 8
    close = {"b": zeros, "a": with_p(0.04)}
    alone = rank_together({"close": close, "tied": {"a": zeros, "b": zeros}})
    assert (str(alone["close"]), alone["close"].separated) == ("a > b", [("a", "b")])
    beside = rank_together({"close": close, "noise": {"a": with_p(0.9), "b": zeros}})
    assert beside["close"].separated == []


def test_the_prediction_band_holds_a_new_seed_95_times_in_100():
    values = np.random.default_rng(0).normal(size=(6, 20_000))
    inside = abs(values[5] - values[:5].mean(axis=0)) <= prediction_half_width(values[:5])
    assert inside.mean() == pytest.approx(0.95, abs=0.006)
