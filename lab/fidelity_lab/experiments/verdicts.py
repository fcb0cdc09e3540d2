"""The rules that say whether a statement of source C's reproduces. All are reconstructed.

The thresholds are round numbers that the post's own figures meet, so that no rule asks more of our
runs than the statement asked of theirs.
"""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fidelity.statistics import Interval, Times, interval, paired_difference, summarise, time_ratio
from fidelity_lab.experiments.replication import ALLOCATION, SCHEDULING, Groups, Measured

__all__ = ["Check", "Result", "against_ceiling", "judge"]

REPRODUCES, DOES_NOT, UNSETTLED = "reproduces", "does not reproduce", "unsettled"
STAND_INS = ("frozen", "cold")
METHODS = ("ppo_her", "ppo_ewc", "ppo_lcm")

SMALL = 0.05  # in a score, a share or a rate
A_FALL = 0.1
NEARLY_ALL = 0.9
ABOUT_HALF = (1 / 3, 2 / 3)
WINDOWS = 8


@dataclass(frozen=True)
class Check:
    """One condition of a rule: that a measure is over one number and at most another."""

    name: str
    measured: Interval | None
    over: float = -math.inf
    at_most: float = math.inf
    obstacle: str = ""
    """Why the runs cannot test it, if they cannot."""

    @property
    def met(self) -> bool | None:
        """True if the whole 95% interval meets it, False if none of it does, and else None."""
        x = self.measured
        if self.obstacle or x is None or x.low is None or x.high is None:
            return None
        if self.over < x.low and x.high <= self.at_most:
            return True
        return False if x.high <= self.over or x.low > self.at_most else None

    @property
    def asks(self) -> str:
        """The condition, in words."""
        ends = {"over": self.over, "at most": self.at_most}
        return ", ".join(f"{k} {round(v, 3):g}" for k, v in ends.items() if math.isfinite(v))


@dataclass(frozen=True)
class Result:
    """A statement's checks. It is not tested at all unless its premises are met."""

    checks: Sequence[Check]
    premises: Sequence[Check] = ()

    @property
    def verdict(self) -> str:
        """Whether it `reproduces`, `does not reproduce`, or is `unsettled`."""
        met = [check.met for check in self.checks]
        if not all(premise.met for premise in self.premises):
            return UNSETTLED
        return DOES_NOT if False in met else REPRODUCES if all(met) else UNSETTLED

    @property
    def reason(self) -> str:
        """Why it does not reproduce or is unsettled. It is empty if it reproduces."""
        if self.verdict == REPRODUCES:
            return ""
        if self.verdict == DOES_NOT:
            failed = sum(check.met is False for check in self.checks)
            if len(self.checks) == 1:
                return "it fails its one condition"
            return f"it fails {failed} of its {len(self.checks)} conditions"
        every = [*self.premises, *self.checks]
        unmet = [check for check in every if not check.met]
        if obstacle := next((check.obstacle for check in unmet if check.obstacle), ""):
            return obstacle
        if any(check.measured and check.measured.seeds == 1 for check in every):
            return "one seed gives no interval"
        if unmet[0].met is False:
            return f"its premise fails ({unmet[0].name})"
        return f"an interval straddles its threshold ({unmet[0].name})"


def judge(runs: Groups, near_perfect: int) -> dict[str, Result]:
    """The eight results for `replication_runs`. `near_perfect` is the longest negligible time."""
    outbound, inbound = (runs[task] for task in ALLOCATION)
    return {
        "flat": flat(outbound, near_perfect),
        "gap": gap(outbound),
        "shape": shape(outbound),
        "lag": lag(outbound["late"], inbound["late"], near_perfect),
        "decay": decay(*(runs[task] for task in SCHEDULING)),
        "learning": learning(runs),
        "adaptation": adaptation(outbound, near_perfect),
        "cap": cap(outbound, near_perfect),
    }


def flat(runs: dict[str, list[Measured]], near_perfect: int) -> Result:
    """Each later configuration's score is near the first's, and adaptation is near-perfect."""
    checks = []
    for name in STAND_INS:
        group = runs[name]
        for place, (label, _, _) in enumerate(group[0].trace.occurrences[1:], 1):
            change = interval(run.scores[place] - run.scores[0] for run in group)
            checks.append(Check(f"{name}: change in score by {label}", change, -SMALL, SMALL))
        times = _adaptation(group)
        obstacle = _too_short(group, near_perfect) or _censored(times)
        steps = interval(times.seed_means)
        checks.append(Check(f"{name}: steps to adapt", steps, -math.inf, near_perfect, obstacle))
    return Result(checks)


def gap(runs: dict[str, list[Measured]]) -> Result:
    """A gap is left at the end of the last configuration."""
    return Result([Check(f"{x}: gap", interval(r.gap for r in runs[x]), SMALL) for x in STAND_INS])


def shape(runs: dict[str, list[Measured]]) -> Result:
    """Given that the two policies' habits differ, their hit rates are alike."""

    def by_seed(habit: str) -> list[list[float]]:
        return [[run.habit(habit) for run in runs[name]] for name in ("cold", "frozen")]

    hits = paired_difference(*by_seed("hit"))
    shares = paired_difference(*sorted(by_seed("largest_share"), key=sum, reverse=True))
    return Result(
        [Check("hit rate, cold less frozen", hits, -SMALL, SMALL)],
        [Check("difference in largest share", shares, SMALL)],
    )


def lag(soon: list[Measured], late: list[Measured], near_perfect: int) -> Result:
    """Given a drop at the last shift, lag is near 0 outbound and longer inbound."""
    premises = [
        Check(f"{direction} drop", interval(run.drops[-1] for run in group), group[0].margin)
        for direction, group in (("outbound", soon), ("inbound", late))
    ]
    short, long = ([run.lags[-1] for run in group] for group in (soon, late))
    extra = _interval(_less(b, a) for a, b in zip(short, long, strict=True))
    obstacle = _too_short(soon, near_perfect) or ("" if extra else "a run has no drop to detect")
    checks = [
        Check("outbound lag", _interval(short), at_most=near_perfect, obstacle=obstacle),
        Check("lag, inbound less outbound", extra, over=0, obstacle=obstacle),
    ]
    return Result(checks, premises)


def decay(outbound: dict[str, list[Measured]], inbound: dict[str, list[Measured]]) -> Result:
    """Each frozen policy's reward falls in both directions, and by a larger share inbound."""
    checks = []
    for name in STAND_INS:
        out, back = ([run.fall for run in runs[name]] for runs in (outbound, inbound))
        extra = _interval(_less(b, a) for a, b in zip(out, back, strict=True))
        obstacle = "" if extra else "a run starts with no reward to lose"
        if len(outbound[name][0].trace) < WINDOWS:
            obstacle = f"the runs are too short for {WINDOWS} windows"
        checks += [
            Check(f"{name}: outbound fall", _interval(out), A_FALL, obstacle=obstacle),
            Check(f"{name}: inbound fall", _interval(back), A_FALL, obstacle=obstacle),
            Check(f"{name}: fall, inbound less outbound", extra, 0, obstacle=obstacle),
        ]
    return Result(checks)


def learning(runs: Groups) -> Result:
    """On each task PPO closes nearly all of the distance from the frozen policy to the oracle."""

    def closed(ppo: Measured, frozen: Measured, oracle: Measured) -> float | None:
        distance = frozen.gap - oracle.gap
        return (frozen.gap - ppo.gap) / distance if distance > frozen.margin else None

    checks = []
    for task, policies in runs.items():
        share = _interval(map(closed, policies["ppo"], policies["frozen"], policies["oracle"]))
        obstacle = "" if share else "a frozen run leaves no gap to close"
        checks.append(Check(f"share closed on {task}", share, NEARLY_ALL, obstacle=obstacle))
    return Result(checks)


def adaptation(runs: dict[str, list[Measured]], near_perfect: int) -> Result:
    """The least of the three methods' ratios to PPO's time is about a half."""
    times = {name: _adaptation(runs[name]) for name in ("ppo", *METHODS)}
    obstacle = _too_short(runs["ppo"], near_perfect) or _censored(*times.values())
    ratios = [ratio for name in METHODS if (ratio := time_ratio(times[name], times["ppo"]))]
    best = None
    if ratios:  # any of them could be the best, so each end is the least of theirs
        lows, highs = [x.low for x in ratios if x.low], [x.high for x in ratios if x.high]
        ends = min(lows, default=None), min(highs, default=None)
        best = Interval(min(x.mean for x in ratios), *ends, ratios[0].seeds)
    return Result([Check("best method's time over PPO's", best, *ABOUT_HALF, obstacle)])


def cap(runs: dict[str, list[Measured]], near_perfect: int) -> Result:
    """The families are capped under the nominal ceiling, and recover in 1 where they adapt in 1."""
    capped, agreeing = [], []
    for families in zip(*(runs[name] for name in ("ppo", *METHODS)), strict=True):
        nominal, corrected = (against_ceiling(families, x) for x in ("nominal", "corrected"))
        capped.append(nominal[0].censored / len(nominal[0].pooled))
        recoveries = [
            recovery == (1, False)
            for adapted, recovered in (nominal, corrected)
            for time, recovery in zip(adapted.pooled, recovered.pooled, strict=True)
            if time == (1, False)
        ]
        agreeing += [statistics.fmean(recoveries)] if recoveries else []
    short = _too_short(runs["ppo"], near_perfect)
    few = "too few seeds have an adaptation of 1" if len(agreeing) < min(2, len(capped)) else ""
    agreed = interval(agreeing) if agreeing else None
    return Result(
        [
            Check("share of adaptations capped", interval(capped), NEARLY_ALL, obstacle=short),
            Check("share of 1s with a recovery of 1", agreed, NEARLY_ALL, obstacle=short or few),
        ]
    )


def against_ceiling(runs: Sequence[Measured], kind: str) -> tuple[Times, Times]:
    """Adaptation and recovery under the ceiling anchor. `kind` is `nominal` or `corrected`."""
    bounds = {label: getattr(x, kind) for label, x in runs[0].run.ceilings().items()}
    summary = summarise([run.trace for run in runs], anchor="ceiling", upper_bound=bounds)
    return summary.adaptation, summary.recovery


def _adaptation(runs: list[Measured]) -> Times:
    return summarise([run.scored for run in runs]).adaptation


def _too_short(runs: list[Measured], near_perfect: int) -> str:
    _, start, stop = runs[0].trace.occurrences[-1]
    short = stop - start <= near_perfect
    return "every time in a window this short is near-perfect" if short else ""


def _censored(*times: Times) -> str:
    return "a time is censored" if any(each.censored for each in times) else ""


def _less(a: float | None, b: float | None) -> float | None:
    return None if a is None or b is None else a - b


def _interval(by_seed: Iterable[float | None]) -> Interval | None:
    """None if any seed has no value, since to drop that seed would be to pick."""
    values = list(by_seed)
    present = [value for value in values if value is not None]
    return interval(present) if len(present) == len(values) else None
