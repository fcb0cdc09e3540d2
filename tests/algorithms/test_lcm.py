import itertools
import math
import re

import pytest
import torch
from safetensors.torch import save_file

from fidelity.algorithms import LCM
from fidelity.algorithms.context import ContextModel, consistency_loss, features, warm_up
from fidelity.errors import UserError
from fidelity.policy.loading import seeded_torch
from fidelity.policy.prompt import regime_prefix
from fidelity.settings import Settings
from fidelity.tasks import Lockstep, format_response
from fidelity.tasks.tickets import CONFIGURATIONS
from fidelity.training import Learner, collect
from fidelity_lab.runs import load_checkpoint, run_variants, supervised_start, train
from support import tiny

WIRED = {"algorithm": "ppo_lcm", "wire_prefix": True, "lcm_warmup": "fit"}


@pytest.fixture(scope="module")
def ppo(tmp_path_factory):
    return train(tiny(), tmp_path_factory.mktemp("ppo"))


@pytest.fixture(scope="module")
def warmed():
    return warm_up(tiny())


def same(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(a, b) for a, b in pairs)


def test_the_consistency_loss_by_hand():
    earlier, later = torch.tensor([[1.0, 0], [0, 1]]), torch.tensor([[0.6, 0.8], [0, 1]])
    assert consistency_loss(earlier, later).item() == pytest.approx((0.16 + 0.64) / 2)


def test_features_are_word_counts_a_copy():
    counts = features(["a b a", "a"])
    assert sorted(counts[counts > 0].tolist()) == [0.5, 1.5]


@pytest.mark.parametrize("lcm_warmup", [None, "fit"])
def test_unwired_lcm_is_exactly_ppo(ppo, lcm_warmup, tmp_path):
    lcm = train(tiny(algorithm="ppo_lcm", lcm_warmup=lcm_warmup), tmp_path)
    assert (lcm.updates["consistency_loss"] > 0).all()
    assert (lcm.folder / "trace.csv").read_bytes() == (ppo.folder / "trace.csv").read_bytes()
    assert lcm.outcomes["response"].equals(ppo.outcomes["response"])
    assert same(load_checkpoint(lcm.folder), load_checkpoint(ppo.folder))


def test_wired_lcm_is_not(ppo, tmp_path):
    lcm = train(tiny(**WIRED), tmp_path)
    assert not lcm.outcomes["response"].equals(ppo.outcomes["response"])


@pytest.mark.parametrize("wired", [True, False])
def test_the_prefix_reaches_the_prompt_only_when_wired(wired):
    policy = supervised_start()
    batch = collect(tiny(algorithm="ppo_lcm", wire_prefix=wired), policy)
    prefix = r"\[REGIME: (baseline|edi_spike) p=0\.5\]\n" if wired else ""
    for row in batch.rows:
        assert re.match(prefix + "stage=", policy.tokenizer.decode(row.prompt))


def test_naming_a_regime_in_the_prefix_raises_the_odds_of_that_regimes_remedy():
    policy, regimes, gains = supervised_start(), ("baseline", "edi_spike"), []
    for failure, priority in itertools.product(("format_change", "missing_data"), ("low", "high")):
        seen = f"stage=remedy failure={failure} priority={priority} backlog=high"
        answers = [format_response(CONFIGURATIONS[x].remedy(failure), failure) for x in regimes]
        batches = (policy.tokens([regime_prefix(x, 1.0) + seen] * 2, answers) for x in regimes)
        usual, spiked = (policy(x).log_probs.sum(dim=1).diff().item() for x in batches)
        gains.append(spiked - usual)  # in the log-odds of edi_spike's remedy against baseline's
    assert sum(gains) / len(gains) > math.log(1.5)


def test_the_wired_prefix_names_the_regime_that_is_in_force():
    settings = Settings(steps_per_configuration=24, **WIRED)
    learner, worlds, right = Learner(settings, supervised_start()), Lockstep(settings), []
    for _ in range(48):
        regime = learner.act(worlds)[0].configuration
        prompt = learner.policy.tokenizer.decode(learner.window[-1].prompt)
        right.append(prompt.startswith(f"[REGIME: {regime} "))
    assert min(sum(right[:24]), sum(right[24:])) >= 20


def test_online_the_encoder_learns_and_the_head_does_not():
    settings = tiny(algorithm="ppo_lcm", encoder_rate=0.01)
    with seeded_torch(0, 1):
        learner, worlds = Learner(settings, supervised_start()), Lockstep(settings)
        for _ in range(6):
            learner.act(worlds)
        batches = (collect(tiny(), supervised_start()) for _ in range(3))
        losses = [learner.algorithm.update(batch)["consistency_loss"] for batch in batches]
    initial, now = ContextModel(["baseline", "edi_spike"]), learner.algorithm.context
    assert same(now.head, initial.head)
    assert not same(now.encoder, initial.encoder)
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(("schedule", "regimes"), [("short", 2), ("suite", 5)])
def test_without_a_warm_up_the_belief_is_near_uniform(schedule, regimes):
    settings = tiny(algorithm="ppo_lcm", schedule=schedule)
    lcm = LCM(supervised_start(), settings)
    for _ in range(2):  # before it has seen anything, and after
        belief = list(lcm.regime_probabilities().values())
        assert belief == pytest.approx([1 / regimes] * regimes, abs=0.03)
        lcm.observe(Lockstep(settings).observations)


def test_the_belief_rests_on_the_last_context_steps_alone():
    def belief(*steps):
        lcm = LCM(supervised_start(), tiny(algorithm="ppo_lcm", context_steps=2))
        for step in steps:
            lcm.observe([step])
        return lcm.regime_probabilities()

    assert belief("a", "b", "c") == belief("x", "b", "c") != belief("a", "x", "c")


@pytest.mark.parametrize(("schedule", "regimes"), [("short", 2), ("suite", 5)])
@pytest.mark.slow
def test_a_warmed_up_head_names_the_regime_in_a_run_that_it_has_not_seen(schedule, regimes):
    (run,) = run_variants({"": WIRED}, 1, schedule=schedule, steps_per_configuration=24)[""]
    beliefs = run.updates.filter(regex="^p_")
    true = "p_" + run.updates["configuration"].str.removesuffix("_revisit")
    right = (beliefs.idxmax(axis=1) == true).groupby(true).mean()
    assert beliefs.shape[1] == len(right) == regimes
    assert right.mean() > 0.75
    assert right.min() > 1 / regimes


def test_the_warm_up_does_not_depend_on_the_runs_seed_or_disturb_torch(warmed):
    before = torch.get_rng_state()
    assert same(warm_up(tiny(seed=7)), warmed)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_saved_warm_up_gives_the_same_run_as_fitting(warmed, tmp_path):
    path = tmp_path / "warm.safetensors"
    warmed.save(path)
    assert ContextModel.load(path).regimes == ["baseline", "edi_spike"]
    fitted = train(tiny(**WIRED), tmp_path / "fitted")
    loaded = train(tiny(**WIRED | {"lcm_warmup": str(path)}), tmp_path / "loaded")
    assert loaded.updates.equals(fitted.updates)


def test_saving_a_warm_up_overwrites_nothing(warmed, tmp_path):
    (tmp_path / "mine").write_text("mine")
    with pytest.raises(UserError, match="new name"):
        warmed.save(tmp_path / "mine")
    assert (tmp_path / "mine").read_text() == "mine"


@pytest.mark.parametrize("fault", ["missing", "text", "cut short", "other tensors", "newer"])
def test_a_bad_warm_up_file_is_refused(warmed, fault, tmp_path):
    path = tmp_path / "warm.safetensors"
    if fault == "text":
        path.write_text("not a warm-up")
    elif fault == "cut short":
        warmed.save(path)
        path.write_bytes(path.read_bytes()[:-100])
    elif fault == "other tensors":
        save_file({"x": torch.zeros(1)}, path)
    elif fault == "newer":
        save_file(warmed.state_dict(), path, {"format": "2", "regimes": '["a", "b"]'})
    with pytest.raises(UserError, match=r"is not a saved warm-up.*Set lcm_warmup"):
        LCM(supervised_start(), Settings(algorithm="ppo_lcm", lcm_warmup=str(path)))
