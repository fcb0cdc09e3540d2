"""What the dropout experiment measures."""

import math

import pytest
import torch

pytest.importorskip("trl")

from fidelity_lab.trainers.dropout_runs import good_share, ratios_of, run
from fidelity_lab.trainers.trl_harness import Step

pytestmark = [pytest.mark.slow, pytest.mark.trainers]
MASK = torch.tensor([[1, 1], [1, 0]])
NEW = torch.tensor([[0.4, 0.8], [0.1, 0.9]]).log()
OLD = torch.tensor([[0.2, 0.1], [0.2, 0.3]]).log()


@pytest.mark.parametrize(
    ("old", "by_sequence", "expected"),
    [
        ({"old_per_token_logps": OLD}, False, [2, 8, 0.5]),
        ({"old_per_token_logps": OLD}, True, [4, 0.5]),
        ({"old_logps": torch.tensor([math.log(0.02), math.log(0.2)])}, False, [16, 0.5]),
        ({}, False, [1, 1, 1]),
    ],
    ids=["by token", "by sequence", "product", "no old pass"],
)
def test_the_ratios_of_a_step_worked_by_hand(old, by_sequence, expected):
    step = Step({"completion_mask": MASK, **old}, NEW, torch.zeros(()))
    assert ratios_of(step, by_sequence).tolist() == pytest.approx(expected, rel=1e-5)


def test_a_response_earns_a_twelfth_for_each_good_word():
    assert good_share([63, 61, 62, 63, 1]) == 3 / 12


def test_the_first_ratio_leaves_1_once_the_adapters_have_moved_and_only_with_dropout():
    on, off = (run(arm, seed=0, steps=2) for arm in ("RLOO", "RLOO, dropout off"))
    assert on["largest"][0] < 1e-4 < on["distance"][1] < on["largest"][1]
    assert len(off["largest"]) == 2 and max(off["largest"]) < 1e-4
    assert 0 < on["learnt"] < 0.5
