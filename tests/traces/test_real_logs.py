"""Logs that the real trainers write. Each task pays 1 in A and 0 in B, so a stray row shows."""

import numpy as np
import pytest

from fidelity_lab.traces import read_trace

ABA = "A,B,A"


def paid_by_label(trace):
    return [(x.label, trace.rewards[x.start : x.stop].tolist()) for x in trace.occurrences]


@pytest.mark.slow
@pytest.mark.trainers
@pytest.mark.parametrize(("logging_steps", "iterations"), [(1, 1), (2, 1), (1, 2)])
def test_grpo(tmp_path, monkeypatch, logging_steps, iterations):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("TENSORBOARD_LOGGING_DIR", str(tmp_path / "events"))
    trl, datasets = pytest.importorskip("trl"), pytest.importorskip("datasets")
    pytest.importorskip("tensorboard")
    from fidelity.policy.embedded import embedded_model, embedded_tokenizer

    def reward(completions, trainer_state, **_):
        return [float(not 4 <= trainer_state.global_step < 8)] * len(completions)

    tokenizer = embedded_tokenizer(["a b c"])
    settings = trl.GRPOConfig(
        str(tmp_path),
        max_steps=12,
        logging_steps=logging_steps,
        num_iterations=iterations,
        per_device_train_batch_size=2,
        num_generations=2,
        max_completion_length=2,
        report_to="tensorboard",
        save_strategy="no",
        use_cpu=True,
        bf16=False,
        disable_tqdm=True,
    )
    prompts = datasets.Dataset.from_dict({"prompt": ["a b"] * 12})
    trainer = trl.GRPOTrainer(
        embedded_model(tokenizer), reward, settings, prompts, processing_class=tokenizer
    )
    trainer.train()
    trainer.save_state()

    count = 4 // (logging_steps * iterations)
    expected = [("A", [1] * count), ("B", [0] * count), ("A", [1] * count)]
    for log in ("trainer_state.json", "events"):
        assert paid_by_label(read_trace(tmp_path / log, shifts="4,8", labels=ABA)) == expected


@pytest.fixture(scope="module")
def baselines(tmp_path_factory):
    """Four workers take 96 steps between them, in episodes of 2, with shifts at 32 and 64."""
    sb3 = pytest.importorskip("stable_baselines3")
    import gymnasium
    from stable_baselines3.common import callbacks, env_util, logger, vec_env

    class Task(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(2)
        taken = 0

        def reset(self, seed=None, options=None):
            return 0, {}

        def step(self, action):
            self.taken += 1
            return 0, 0.5 * (not 8 < self.taken <= 16), self.taken % 2 == 0, False, {}

    folder = tmp_path_factory.mktemp("baselines")
    workers = env_util.make_vec_env(Task, 4, monitor_dir=str(folder / "workers"))
    with pytest.warns(UserWarning, match="already wrapped"):
        together = vec_env.VecMonitor(workers, str(folder / "together"))
    model = sb3.A2C("MlpPolicy", together, n_steps=4, stats_window_size=8, device="cpu")
    formats = ["csv", *["tensorboard"] * bool(logger.SummaryWriter)]
    model.set_logger(logger.configure(str(folder / "log"), formats))
    # Each evaluation takes 4 steps of its own task, and falls in the middle of a rollout.
    evaluating = callbacks.EvalCallback(
        vec_env.VecMonitor(vec_env.DummyVecEnv([Task])),
        n_eval_episodes=2,
        eval_freq=3,
        log_path=str(folder),
        verbose=0,
    )
    model.learn(96, callback=evaluating, log_interval=1)
    model.logger.close()
    together.close()
    return folder


@pytest.mark.parametrize(
    ("log", "count"),
    [("workers", 16), ("together.monitor.csv", 16), ("log/progress.csv", 2), ("log", 2)],
)
def test_stable_baselines(baselines, log, count):
    if log == "log":
        pytest.importorskip("tensorboard")
    trace = read_trace(baselines / log, shifts="32,64", labels=ABA)
    assert paid_by_label(trace) == [("A", [1] * count), ("B", [0] * count), ("A", [1] * count)]


def test_stable_baselines_evaluations(baselines):
    trace = read_trace(baselines / "evaluations.npz", labels="A")
    assert trace.steps.tolist() == np.arange(12, 97, 12).tolist()
    assert trace.rewards.tolist() == [1, 1, 0, 0, 1, 1, 1, 1]
