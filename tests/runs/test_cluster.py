"""Against a real scheduler and two workers on loopback, each with its own folder and cache."""

import contextlib
import json
import os
import socket
import subprocess
import sys

import pytest

from fidelity.errors import UserError
from fidelity_lab.runs import read_sweep, sweep
from fidelity_lab.runs.backends import dask_cluster as cluster
from support import COMMAND, fidelity, has_ended, tiny, wait_until

pytest.importorskip("distributed")
DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextlib.contextmanager
def running(words, folder, **environment):
    folder.mkdir(exist_ok=True)
    with subprocess.Popen(words, cwd=folder, env=os.environ | environment) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_a_sweep_survives_a_worker_killed_in_mid_run(desk, tmp_path):
    (desk / "reward.yaml").write_text("terms: [{name: verification_progress, weight: 2}]")
    (desk / "g.yaml").write_text(
        "algorithm: [ppo, teacher]\nseeds: 1\nenvironment: [worlds:Waits]\nreward: reward.yaml\n"
        "steps_per_configuration: 3\ncopies: 3\nsupervised_steps: 5\n"
    )
    (hold := tmp_path / "hold").mkdir()
    contact = tmp_path / "scheduler.json"
    with contextlib.ExitStack() as stack:
        scheduler = [*DASK, "scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", contact]
        stack.enter_context(running(scheduler, tmp_path / "scheduler"))
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]

        def worker(name, **environment):
            words = [*DASK, "worker", address, *LOOPBACK, "--nthreads", "1", "--no-nanny"]
            cache = str(tmp_path / name / "cache")
            return stack.enter_context(
                running(words, tmp_path / name, FIDELITY_CACHE=cache, **environment)
            )

        doomed = worker("doomed", HOLD=str(hold))
        asked = [*COMMAND, "sweep", "g.yaml", "--out", "far", "--scheduler", address]
        command = stack.enter_context(running(asked, desk))
        (held,) = wait_until(lambda: list(hold.iterdir()))
        worker("survivor")
        doomed.kill()
        assert command.wait(600) == 0
        wait_until(lambda: has_ended(int(held.name)))

    assert fidelity("sweep", "g.yaml", "--out", "near", cwd=desk).returncode == 0
    assert (desk / "far/metrics.csv").read_bytes() == (desk / "near/metrics.csv").read_bytes()
    runs = read_sweep(desk / "far")
    assert [run.settings.reward for run in runs] == ["reward.yaml"] * 2
    assert (runs[0].folder / "checkpoint" / "adapter_model.safetensors").exists()


def test_a_scheduler_that_lacks_the_package_is_named_as_the_cause(desk, tmp_path):
    (desk / "g.yaml").write_text("algorithm: oracle")
    contact = tmp_path / "scheduler.json"
    hidden = (
        "import sys; sys.modules['fidelity_lab'] = None; from dask.__main__ import main; main()"
    )
    words = [sys.executable, "-c", hidden, "scheduler", *LOOPBACK, "--port", "0"]
    with running([*words, "--scheduler-file", contact], tmp_path / "scheduler"):
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        with pytest.raises(UserError, match=r"scheduler at .* lacks Fidelity"):
            sweep([tiny(algorithm="oracle")], desk / "out", scheduler=address)


def test_an_address_with_no_scheduler_is_a_clear_error(desk, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, but not listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(UserError, match="Cannot reach a Dask scheduler"):
            sweep([tiny(algorithm="oracle")], desk / "out", scheduler=address)
