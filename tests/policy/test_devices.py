"""Every accelerator here is simulated."""

import pytest
import torch

from fidelity.errors import UserError
from fidelity.policy import imitation
from fidelity.policy.loading import choose_device, seeded_torch
from fidelity.settings import Settings
from fidelity.tasks import Lockstep
from fidelity.training import Learner, updates
from fidelity_lab.runs import load_checkpoint, save_checkpoint, supervised_start, train
from policy.simulated import Simulated
from policy.tiny_models import adapted_policy, generator
from support import tiny


def with_gpus(monkeypatch, count, error=None):
    """Each GPU gets a generator. With an error, they are counted but cannot be started."""
    generators = [generator(100 + index) for index in range(count)]

    def init():
        if error:
            raise error

    stand_ins = {
        "init": init,
        "device_count": lambda: count,
        "get_rng_state": lambda index: init() or generators[index].get_state(),
        "set_rng_state": lambda state, index: init() or generators[index].set_state(state),
        "manual_seed_all": lambda seed: [each.manual_seed(seed) for each in generators],
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    return generators


@pytest.mark.parametrize(
    ("gpus", "embedded", "expected"), [(0, False, "cpu"), (1, False, "cuda"), (1, True, "cpu")]
)
def test_auto_takes_cuda_only_for_a_pretrained_model(monkeypatch, gpus, embedded, expected):
    with_gpus(monkeypatch, gpus)
    assert choose_device("auto", embedded).type == expected


def test_the_embedded_model_stays_on_the_cpu_from_its_start_to_its_checkpoint(
    monkeypatch, tmp_path
):
    monkeypatch.setenv("FIDELITY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(imitation, "lessons", lambda *_: [("ticket", "close")])
    with_gpus(monkeypatch, 1)
    run = train(tiny(supervised_steps=1, steps_per_configuration=1), tmp_path / "run")
    assert run.record["resolved"]["device"] == "cpu"
    assert load_checkpoint(run.folder).device.type == "cpu"


@pytest.mark.parametrize(("gpus", "name"), [(0, "cuda"), (1, "cuda:1"), (0, "mps")])
def test_a_missing_device_is_refused(monkeypatch, gpus, name):
    with_gpus(monkeypatch, gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(UserError, match=f"no device {name} here"):
        choose_device(name)


def test_a_driver_that_is_too_old_leaves_the_cpu(monkeypatch, tmp_path):
    with_gpus(monkeypatch, 1, RuntimeError("The NVIDIA driver on your system is too old"))
    assert choose_device("auto").type == "cpu"
    with pytest.raises(UserError, match="cannot use its driver"):
        choose_device("cuda")
    assert train(tiny(steps_per_configuration=1), tmp_path).status == "finished"


def test_each_gpus_generator_is_seeded_and_given_back(monkeypatch):
    generators = with_gpus(monkeypatch, 2)
    with seeded_torch(7, 1):
        for each in generators:
            assert torch.equal(torch.rand(3, generator=each), torch.rand(3, generator=generator(7)))
    for index, each in enumerate(generators):
        assert torch.equal(each.get_state(), generator(100 + index).get_state())


@pytest.mark.parametrize("kind", ["cuda", "mps"])
@pytest.mark.parametrize("algorithm", ["ppo_ewc", "ppo_her", "ppo_lcm"])
def test_training_asks_nothing_that_a_device_lacks(monkeypatch, kind, algorithm):
    sizes = {"copies": 2, "steps_per_configuration": 3, "epochs": 1, "fisher_episodes": 1}
    settings, policy = Settings(algorithm=algorithm, gae="episodic", **sizes), supervised_start()
    with Simulated(kind, monkeypatch), seeded_torch(0, 1):
        learner = Learner(settings, policy.to(kind))
        policy.anchor = policy.snapshot()
        logs = [update.log for update in updates(learner, Lockstep(settings))]
        assert policy.device.type == kind
    assert [log["gradient_norm"] > 0 for log in logs] == [True] * 3


def test_a_pretrained_models_checkpoint_opens_on_the_gpu(monkeypatch, tmp_path):
    save_checkpoint(adapted_policy("llama"), tmp_path)
    with Simulated("cuda", monkeypatch):
        policy = load_checkpoint(tmp_path)
        scored = policy.start_distribution(policy.tokens(["a"], ["b"]))
        assert scored.device.type == "cuda"
        with pytest.raises(TypeError, match="numpy"):
            scored.numpy()
