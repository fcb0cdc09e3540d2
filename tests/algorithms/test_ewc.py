from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn
from transformers import GPT2Config, GPT2LMHeadModel

from fidelity.algorithms import EWC, PPO, Batch, Row
from fidelity.algorithms.ewc import diagonal_fisher, fisher_mode, stratified_draw, weighted_square
from fidelity.errors import UserError
from fidelity.policy import Policy
from fidelity.policy.embedded import embedded_model
from fidelity.policy.loading import add_adapters, seeded_torch
from fidelity.policy.tokens import collate
from fidelity.settings import Settings
from fidelity.tasks import Lockstep
from fidelity.training import Learner, collect, updates
from fidelity_lab.runs import run_variants, supervised_start, train
from support import tiny


@pytest.fixture(autouse=True)
def _seeded():
    with seeded_torch(0, 1):
        yield


@pytest.fixture
def policy():
    """One update on from the supervised start, where half of each adapter is still zero."""
    policy = supervised_start()
    PPO(policy, tiny()).update(collect(tiny(), policy))
    return policy


@pytest.fixture
def batch(policy):
    return collect(tiny(), policy)


def learner(policy, **changes):
    return EWC(policy, tiny(algorithm="ppo_ewc", **{"fisher_episodes": 4} | changes))


def flat(weights):
    return torch.cat([tensor.flatten() for tensor in weights.values()])


@pytest.mark.parametrize("actions", [[0], [0, 1], [0, 1] * 8, [1, 1, 1, 0]])
def test_a_fair_coins_fisher_is_a_quarter_at_any_batch_size(actions):
    logit = torch.zeros((), requires_grad=True)
    samples = (
        torch.distributions.Bernoulli(logits=logit).log_prob(torch.tensor(float(action)))
        for action in actions
    )
    assert diagonal_fisher(samples, {"logit": logit})["logit"] == 0.25


def test_the_weighted_square_and_its_gradient():
    weight = torch.tensor(1.5, requires_grad=True)
    square = weighted_square({"w": weight}, {"w": torch.tensor(2.0)}, {"w": torch.tensor(1.0)})
    square.backward()
    assert (square.item(), weight.grad.item()) == (0.5, 2.0)


def test_the_models_fisher_agrees_with_finite_differences(policy, batch):
    ewc, rows = learner(policy), batch.rows[:4]
    name, fisher = max(ewc.estimate_fisher(rows).items(), key=lambda pair: pair[1].max())
    weight, place = ewc.protected[name].detach().view(-1), fisher.argmax()
    tokens = collate([r.prompt for r in rows], [r.response for r in rows], policy.device)
    sides, original = [], weight[place].item()
    for step in (0.005, -0.005):
        weight[place] = original + step
        sides.append((policy(tokens).log_probs * ewc.gate(rows)).sum(dim=1))
    slopes = (sides[0] - sides[1]) / 0.01
    assert fisher.max().item() == pytest.approx(slopes.square().mean().item(), rel=0.02)


def test_disabled_estimates_repeat_and_reference_ones_do_not(policy, batch):
    def twice(mode):
        ewc = learner(policy, fisher_dropout=mode)
        return (flat(ewc.estimate_fisher(batch.rows)) for _ in range(2))

    assert torch.equal(*twice("disabled"))
    first, second = twice("reference")
    assert (first - second).abs().sum() > 0.1 * first.sum()


@pytest.mark.parametrize("attention_dropout", [0.3, 0.0])
def test_gpt2_keeps_its_attention_dropout_under_reference(policy, batch, attention_dropout):
    tokenizer = policy.tokenizer
    shape = {"vocab_size": len(tokenizer), "n_embd": 16, "n_layer": 1, "n_head": 2}
    config = GPT2Config(**shape, attn_pdrop=attention_dropout, bos_token_id=0, eos_token_id=0)
    gpt2 = Policy(add_adapters(GPT2LMHeadModel(config), Settings()), tokenizer)
    dropouts = [module for module in gpt2.modules() if isinstance(module, nn.Dropout)]
    rates = [module.p for module in dropouts]
    with fisher_mode(gpt2, "reference"):
        assert not any(module.training for module in dropouts)
        assert [module.p for module in dropouts] == rates
    for mode, repeats in (("reference", attention_dropout == 0), ("disabled", True)):
        ewc = learner(gpt2, fisher_dropout=mode)
        assert torch.equal(*(flat(ewc.estimate_fisher(batch.rows[:3])) for _ in "ab")) == repeats


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("mode", ["reference", "disabled"])
def test_the_mode_is_put_back(training, mode):
    model = nn.Sequential(nn.Linear(1, 1), nn.Dropout()).train(training)
    with fisher_mode(model, mode):
        assert (model[0].training, model[1].training) == (mode == "reference", False)
    assert {module.training for module in model.modules()} == {training}


@pytest.mark.parametrize(("solved", "share"), [(0, 0), (1, 0.406), (25, 0.55), (100, 1)])
def test_the_draw_leans_towards_solved_episodes(solved, share):
    pool, rng = np.arange(100) < solved, np.random.default_rng(0)
    draws = np.array([stratified_draw(pool, 30, rng) for _ in range(400)])
    assert draws.shape == (400, 30)
    assert pool[draws].mean() == pytest.approx(share, abs=0.015)


def test_only_a_small_pool_is_drawn_with_duplicates():
    rng = np.random.default_rng(0)
    assert stratified_draw([False], 5, rng) == [0] * 5
    assert sorted(stratified_draw([False] * 30, 30, rng)) == list(range(30))


def test_the_pool_joins_an_episode_that_spans_updates(policy, batch):
    ewc = learner(policy)
    a, b, c = (row._replace(copy=0, terminal=False) for row in batch.rows[:3])
    other, end = b._replace(copy=1), c._replace(terminal=True)
    ewc.update(Batch.from_window([a, other]))
    assert not ewc.pool
    ewc.update(Batch.from_window([b, end]))
    assert list(ewc.pool) == [[a, b, end]]


def test_solved_goes_by_the_episodes_total(policy, monkeypatch):
    ewc, asked = learner(policy, fisher_episodes=1000, solved_threshold=0.8), []
    monkeypatch.setattr(ewc, "estimate_fisher", lambda rows: asked.extend(rows) or {})
    ewc.pool.extend([Row([1], [0], r), Row([2], [0], r, True)] for r in [0.45] + [0.35] * 9)
    ewc.shifted()
    assert np.mean([row.reward == 0.45 for row in asked]) == pytest.approx(0.46, abs=0.03)


def test_each_shift_adds_its_fisher_and_moves_the_anchor(policy, batch):
    ewc, total = learner(policy, ewc_strength=6), 0
    for row in batch.rows[:2]:
        ewc.pool.append([row])
        total += flat(ewc.estimate_fisher([row]))
        ewc.shifted()
        torch.testing.assert_close(flat(ewc.fisher), total)
        assert ewc.penalty() == 0
        for weight in ewc.protected.values():
            weight.data += 0.1
        assert ewc.penalty().item() == pytest.approx(3 * 0.01 * total.sum().item(), rel=1e-3)


def test_a_shift_before_any_episode_has_ended_holds_nothing_and_says_so(policy, capsys):
    ewc = learner(policy)
    ewc.shifted()
    assert (ewc.fisher, ewc.anchor, ewc.penalty()) == ({}, {}, 0)
    assert "EWC had nothing to consolidate" in capsys.readouterr().err


@pytest.mark.parametrize("steps", [2, 4, 5])
def test_episodes_join_their_own_configurations_pool_wherever_the_shift_falls(steps, monkeypatch):
    settings, pools = tiny(algorithm="ppo_ewc", steps_per_configuration=steps, rollout_steps=7), []
    agent = Learner(settings, supervised_start())
    ewc = agent.algorithm
    monkeypatch.setattr(ewc, "shifted", lambda: (pools.append(len(ewc.pool)), ewc.pool.clear()))
    rows = [row for update in updates(agent, Lockstep(settings)) for row in update.rows]
    ended = Counter(row.configuration for row in rows if row.terminated)
    assert [*pools, len(ewc.pool)] == list(ended.values())


def test_no_adapters_raises_before_training(policy):
    with pytest.raises(UserError, match="no adapters"):
        tiny(algorithm="ppo_ewc").replace(lora_rank=0)
    bare = Policy(embedded_model(policy.tokenizer), policy.tokenizer)
    with pytest.raises(UserError, match="parameter_scope to all"):
        learner(bare)
    assert learner(bare, parameter_scope="all").protected.keys() == bare.trainable().keys()


def test_with_adapters_all_adds_only_the_value_head_whose_fisher_is_zero(policy, batch):
    fisher = learner(policy, parameter_scope="all").estimate_fisher(batch.rows[:3])
    added = fisher.keys() - learner(policy).protected.keys()
    assert added == {"value_head.weight", "value_head.bias"}
    assert {name for name, values in fisher.items() if not values.any()} == added


def test_ewc_is_ppo_until_the_first_shift_and_at_strength_zero(tmp_path):
    ppo = train(tiny(), tmp_path / "ppo").updates
    off, on = (
        train(
            tiny(algorithm="ppo_ewc", ewc_strength=s, fisher_episodes=4), tmp_path / str(s)
        ).updates
        for s in (0, 100)
    )
    assert off[ppo.columns].equals(ppo)
    assert on[ppo.columns][:2].equals(ppo[:2])
    assert (on["penalty"][2:] > 0).all()
    assert on["kl"].iloc[-1] != ppo["kl"].iloc[-1]


@pytest.mark.slow
def test_a_strong_penalty_holds_the_weights_and_the_old_behaviour_at_a_price(tmp_path):
    (schedule := tmp_path / "schedule.yaml").write_text(
        "phases: [{label: baseline}, {label: edi_spike}, {label: baseline_revisit, steps: 10}]"
    )
    variants = {"ppo": {}, "default": {"algorithm": "ppo_ewc"}}
    variants["strong"] = {"algorithm": "ppo_ewc", "ewc_strength": 10_000}
    runs = run_variants(variants, 1, schedule=str(schedule), steps_per_configuration=54)
    ppo, default, strong = (group[0] for group in runs.values())

    def moved(run):
        return run.updates.query("configuration == 'edi_spike'")["distance_from_anchor"].iloc[-1]

    def old_remedies_on_return(run):
        rows = run.outcomes.query("108 <= step < 118")
        rows = rows[rows["observation"].str.match("stage=remedy failure=(format_ch|missing_data)")]
        return (rows["verified_after"] > rows["verified_before"]).mean()

    assert moved(strong) < 0.5 * moved(default)
    assert old_remedies_on_return(strong) > old_remedies_on_return(ppo) + 0.3
    assert strong.trace.rewards[54:108].mean() < ppo.trace.rewards[54:108].mean() - 0.03
