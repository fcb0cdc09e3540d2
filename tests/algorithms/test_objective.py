import math
import statistics

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from fidelity.algorithms.objective import (
    clip_fraction,
    clipped_objective,
    forward_kl,
    importance_ratio,
)

KINDS = ["sequence_mean", "per_token"]
tokens = st.lists(st.tuples(st.floats(0.1, 10), st.booleans()), min_size=4, max_size=4)
responses = st.lists(st.tuples(tokens, st.floats(-3, 3)), min_size=1, max_size=5)


def objective_and_gradient(ratios, gate, advantages, kind, clip=0.2):
    log_ratio = torch.tensor(ratios, dtype=torch.float64).log().requires_grad_()
    gate, advantages = torch.tensor(gate).bool(), torch.tensor(advantages, dtype=torch.float64)
    objective = clipped_objective(importance_ratio(log_ratio, gate, kind), advantages, gate, clip)
    objective.backward()
    return objective.item(), log_ratio.grad.flatten().tolist()


def test_the_sequence_ratio_is_the_geometric_mean_of_the_gated_tokens():
    log_ratio, gate = torch.tensor([[100.0, 2, 8]]).log(), torch.tensor([[False, True, True]])
    assert importance_ratio(log_ratio, gate, "sequence_mean").item() == pytest.approx(4)
    assert importance_ratio(log_ratio, gate, "per_token")[0].tolist() == pytest.approx([1, 2, 8])


@pytest.mark.parametrize("kind", KINDS)
@given(rows=responses, clip=st.floats(0.01, 0.9))
def test_the_objective_matches_a_case_by_case_calculation(kind, rows, clip):
    gains = []
    for row, advantage in rows:
        ratios = [ratio for ratio, gated in row if gated]
        if ratios and kind == "sequence_mean":
            ratios = [statistics.geometric_mean(ratios)]
        held = [min(r, 1 + clip) if advantage > 0 else max(r, 1 - clip) for r in ratios]
        gains.append(advantage * statistics.fmean(held) if held else 0)
    ratios, gate = ([[token[i] for token in row] for row, _ in rows] for i in (0, 1))
    objective, _ = objective_and_gradient(ratios, gate, [a for _, a in rows], kind, clip)
    assert objective == pytest.approx(statistics.fmean(gains), abs=1e-9)


@pytest.mark.parametrize(
    ("kind", "objective", "gradient"),
    [("sequence_mean", 1, [0.25] * 4), ("per_token", 0.925, [0, 0.125, 0.25, 0.25])],
)
def test_drifts_that_cancel_escape_only_the_mean(kind, objective, gradient):
    found = objective_and_gradient([[2, 0.5, 1, 1]], [[1] * 4], [1], kind)
    assert found == (pytest.approx(objective), pytest.approx(gradient))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("ratio", "advantage", "fires"),
    [(1.5, 1, True), (1.5, -1, False), (0.5, 1, False), (0.5, -1, True), (1.1, 1, False)],
)
def test_the_clip_is_counted_exactly_when_it_removes_the_gradient(kind, ratio, advantage, fires):
    _, gradient = objective_and_gradient([[ratio]], [[1]], [advantage], kind)
    assert gradient == pytest.approx([0 if fires else ratio * advantage])
    gate = torch.ones(1, 1, dtype=torch.bool)
    assert clip_fraction(torch.tensor([[ratio]]), torch.tensor([advantage]), gate, 0.2) == fires


@pytest.mark.parametrize(("kind", "share"), [("sequence_mean", 3 / 4), ("per_token", 1 / 4)])
def test_the_clipped_share_is_of_gated_tokens(kind, share):
    log_ratio = torch.tensor([[9.0, 8, 1, 1], [9, 9, 9, 1]]).log()
    gate = torch.tensor([[0, 1, 1, 1], [0, 0, 0, 1]]).bool()
    ratio = importance_ratio(log_ratio, gate, kind)
    assert clip_fraction(ratio, torch.ones(2), gate, 0.2).item() == share


@pytest.mark.parametrize("kind", KINDS)
def test_ungated_tokens_and_empty_gates_give_no_gradient(kind):
    found = objective_and_gradient([[math.inf, 1], [5, 5]], [[0, 1], [0, 0]], [3, 7], kind)
    assert found == (1.5, [0, 1.5, 0, 0])


def test_nothing_is_clipped_when_every_gate_is_empty():
    gate = torch.zeros(2, 3, dtype=torch.bool)
    assert clip_fraction(torch.full((2, 3), 9.0), torch.ones(2), gate, 0.2) == 0


def test_the_divergence_runs_from_the_start_and_skips_padding():
    start = [[[0.9, 0.1], [0.5, 0.5]], [[0.2, 0.8], [0.99, 0.01]]]
    current = [[[0.5, 0.5], [0.3, 0.7]], [[0.6, 0.4], [0.01, 0.99]]]
    first = (entropy(start[0][0], current[0][0]) + entropy(start[0][1], current[0][1])) / 2
    second = entropy(start[1][0], current[1][0])
    mask = torch.tensor([[True, True], [True, False]])
    kl = forward_kl(torch.tensor(start).log(), torch.tensor(current).log(), mask)
    assert kl.item() == pytest.approx((first + second) / 2, rel=1e-5)


def gain_and_gradient(log_ratio, advantage, kind):
    log_ratio = torch.full((1, 2), log_ratio, requires_grad=True)
    gate = torch.ones(1, 2, dtype=torch.bool)
    ratio = importance_ratio(log_ratio, gate, kind)
    gain = clipped_objective(ratio, torch.tensor([advantage]), gate, clip=0.2)
    return gain.item(), torch.autograd.grad(gain, log_ratio)[0]


@pytest.mark.parametrize("kind", ["sequence_mean", "per_token"])
@pytest.mark.parametrize("advantage", [0.0, 1.0, 5.0])
def test_the_clip_removes_the_gradient_of_a_ratio_too_large_for_a_float(kind, advantage):
    gain, gradient = gain_and_gradient(100.0, advantage, kind)
    assert (gain, gradient.tolist()) == (pytest.approx(1.2 * advantage), [[0, 0]])


@pytest.mark.parametrize("kind", ["sequence_mean", "per_token"])
def test_such_a_ratio_keeps_its_gradient_where_the_clip_does_not_act(kind):
    assert (gain_and_gradient(100.0, -1.0, kind)[1] < -1e37).all()


@pytest.mark.parametrize(("dtype", "top"), [(torch.float32, 88), (torch.float64, 700)])
def test_every_other_ratio_is_exactly_the_exponential(dtype, top):
    log_ratio = torch.linspace(-200, top, 999, dtype=dtype)[None]
    ratio = importance_ratio(log_ratio, torch.ones(1, 999, dtype=torch.bool), "per_token")
    assert torch.equal(ratio, log_ratio.exp())
