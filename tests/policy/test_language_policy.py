import math
from collections import Counter

import pytest
import torch

from fidelity.errors import UserError, WorkFailed
from fidelity.policy import Policy
from fidelity.policy.tokens import collate
from policy import tiny_models
from policy.tiny_models import END, adapted_policy, generator

CPU = torch.device("cpu")
both_architectures = pytest.mark.parametrize("kind", ["gpt2", "llama"])


def fixed_policy(logits, generation=None, **options):
    """A policy whose logits are these at every position, whatever it has read."""
    model, tokenizer = tiny_models.model("gpt2", num_hidden_layers=1), tiny_models.tokenizer()
    with torch.no_grad():
        model.transformer.ln_f.weight.zero_()
        model.transformer.ln_f.bias.zero_()[0] = 1
        model.lm_head.weight[:, 0] = -1e4
        for token, logit in logits.items():
            model.lm_head.weight[tokenizer.convert_tokens_to_ids(token), 0] = logit
    for name, value in (generation or {}).items():
        setattr(model.generation_config, name, value)
    return Policy(model, tokenizer, **options).eval()


@both_architectures
def test_scores_equal_the_plain_models_token_by_token(kind):
    policy, prompt, response = adapted_policy(kind), [5, 6, 7], [8, 9, END]
    expected = [
        policy.model(torch.tensor([prompt + response[:i]])).logits[0, -1].log_softmax(0)[token]
        for i, token in enumerate(response)
    ]
    scored = policy(collate([prompt], [response], CPU))
    torch.testing.assert_close(scored.log_probs[0], torch.stack(expected))


@both_architectures
def test_left_padding_does_not_shift_a_short_prompt(kind):
    policy, short, long = adapted_policy(kind), [5, 6], [1, 2, 3, 4, 5, 6, 7]
    alone = policy(collate([short], [[8, 9]], CPU))
    beside = policy(collate([short, long], [[8, 9], [3, 4]], CPU))
    torch.testing.assert_close(beside.log_probs[0], alone.log_probs[0])
    torch.testing.assert_close(beside.values[0], alone.values[0])


def test_the_end_token_counts_and_the_pads_with_its_id_do_not():
    policy, response = adapted_policy("gpt2"), [8, 9, END]
    totals = []
    for longest in (5, 9):
        tokens = collate([[5], [5]], [response, [7] * longest], CPU)
        assert tokens.response[0].tolist() == [8, 9] + [END] * (longest - 2)
        assert tokens.response_mask[0].tolist() == [True] * 3 + [False] * (longest - 3)
        totals.append(policy(tokens).log_probs[0][tokens.response_mask[0]].sum())
    torch.testing.assert_close(*totals)


def test_the_value_is_read_from_the_prompt_alone():
    tokens = collate([[5, 6], [5, 6], [5, 7]], [[8, 9], [3], [8, 9]], CPU)
    same, other_response, other_prompt = adapted_policy("gpt2")(tokens).values.tolist()
    assert other_response == pytest.approx(same)
    assert other_prompt != pytest.approx(same)


def test_a_response_stops_at_its_end_token_or_at_the_limit():
    policy = fixed_policy({"a": 0, "<|end|>": 0}, max_response_tokens=3)
    a = policy.tokenizer.convert_tokens_to_ids("a")
    said = {(tuple(r.ids), r.text) for r in policy.sample(["x"] * 100, generator())}
    assert said == {((END,), ""), ((a, END), "a"), ((a, a, END), "aa"), ((a, a, a), "aaa")}


def test_an_end_token_that_only_the_generation_config_names_ends_a_response():
    stop = tiny_models.tokenizer().convert_tokens_to_ids("b")
    policy = fixed_policy({"b": 0}, {"eos_token_id": [END, stop]})
    (response,) = policy.sample(["x"], generator())
    assert (response.ids, response.text) == ([stop], "")


def test_temperature_acts_on_scoring_and_on_sampling():
    policy = fixed_policy({"a": 0, "b": math.log(2)}, temperature=0.5, max_response_tokens=20)
    assert policy(policy.tokens(["x"], ["b"])).log_probs[0, 0].exp().item() == pytest.approx(0.8)
    text = "".join(response.text for response in policy.sample(["x"] * 200, generator()))
    assert text.count("b") / 4000 == pytest.approx(0.8, abs=0.03)


def test_the_models_own_sampling_options_truncate_nothing():
    # More tokens than the 50 that `generate` keeps unless it is told otherwise.
    logits = {chr(code): -code / 200 for code in range(48, 112)}
    generation = {"do_sample": True, "top_k": 1, "top_p": 0.1, "temperature": 0.01}
    policy = fixed_policy(logits, generation, max_response_tokens=20)
    counts = Counter("".join(r.text for r in policy.sample(["x"] * 200, generator())))
    assert counts.keys() == logits.keys()


@pytest.mark.parametrize("kind", ["gpt2", "llama", "mamba", "jamba"])
@pytest.mark.parametrize("guessing", ["nothing", "rightly", "wrongly", "some rightly"])
def test_tokens_are_drawn_from_the_distribution_that_scores_them(kind, guessing):
    policy = adapted_policy(kind, temperature=0.7, max_response_tokens=6)
    prompts = ["a"] if guessing == "rightly" else ["a", "a longer prompt"]
    plain = policy.sample(prompts, generator())
    ids = list(plain[0].ids)
    policy.expected = {"nothing": [], "wrongly": [None, 1, 2]}.get(
        guessing, [*ids[:2], None, *ids[3:]]
    )
    said = policy.sample(prompts, generator())
    assert said == plain

    # Each token is where that draw's uniform number falls among the scored probabilities.
    tokens, same = collate([r.prompt_ids for r in said], [r.ids for r in said], CPU), generator()
    totals = policy(tokens).distribution.double().exp().cumsum(-1)
    draws = [torch.rand(len(said), 1, generator=same, dtype=torch.float64) for _ in totals[0]]
    fallen = (totals <= torch.stack(draws, dim=1)).sum(-1)
    assert torch.equal(fallen[tokens.response_mask], tokens.response[tokens.response_mask])


def test_the_start_is_scored_rightly_when_rows_repeat():
    policy = adapted_policy("gpt2")
    policy.anchor = policy.snapshot()
    tokens = collate([[5, 6], [6], [5, 6], [0, 6]], [[8, 9], [8], [8, 9], [8]], CPU)
    assert tokens.distinct()[1].tolist() == [0, 1, 0, 2]
    expected = policy(tokens).distribution
    torch.testing.assert_close(policy.start_distribution(tokens), expected, atol=1e-4, rtol=0)


def test_sampling_uses_no_dropout_and_leaves_the_mode_and_the_global_generator_alone():
    policy = adapted_policy("gpt2", max_response_tokens=8)
    expected, state = policy.sample(["x"] * 4, generator()), torch.get_rng_state()
    assert policy.train().sample(["x"] * 4, generator()) == expected
    assert all(module.training for module in policy.modules())
    assert torch.equal(torch.get_rng_state(), state)
    assert policy.sample(["x"] * 4, generator(1)) != expected


def test_the_start_distribution_stays_put_while_the_policy_moves():
    policy, tokens = adapted_policy("gpt2"), collate([[5, 6]], [[8, 9]], CPU)
    policy.anchor, before = policy.snapshot(), policy(tokens).distribution
    for weight in policy.trainable().values():
        weight.data += 0.1
    assert not torch.allclose(policy(tokens).distribution, before, atol=0.01)
    torch.testing.assert_close(policy.train().start_distribution(tokens), before)


def test_more_text_than_the_model_reads_is_refused():
    with pytest.raises(UserError, match="over 256 tokens"):
        adapted_policy("gpt2").sample(["x" * 300], generator())


def test_probabilities_that_are_not_finite_stop_the_sampling():
    with pytest.raises(WorkFailed, match="diverged"):
        fixed_policy({"a": math.nan}).sample(["x"], generator())
