"""A damaged folder, a full disk or a pointless --resume gets a message that says so."""

import errno
import json
import os
import pathlib
import shutil

import pytest
import torch

from fidelity.errors import UserError, WorkFailed
from fidelity_lab import cli
from fidelity_lab.runs import Run, run_many, train
from fidelity_lab.store.cache import cache_folder
from fidelity_lab.traces import read_trace
from support import interrupt_after, tiny


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    """A finished run and an unfinished one, of which each test damages a copy."""
    folder = tmp_path_factory.mktemp("intact")
    train(tiny(), folder / "finished")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_after(patch, 2)
        train(tiny(), folder / "unfinished")
    return folder


@pytest.fixture
def finished(intact, tmp_path):
    return shutil.copytree(intact / "finished", tmp_path / "run")


@pytest.fixture
def unfinished(intact, tmp_path):
    return shutil.copytree(intact / "unfinished", tmp_path / "run")


def zero_the_middle(path):
    raw = bytearray(path.read_bytes())
    raw[len(raw) // 2 : len(raw) // 2 + 200] = bytes(200)
    path.write_bytes(raw)


def edit_record(folder, edit):
    record = json.loads((folder / "run.json").read_text())
    edit(record)
    (folder / "run.json").write_text(json.dumps(record))


@pytest.mark.parametrize("table", ["trace", "updates"])
def test_a_table_cut_short_is_named(finished, table):
    path = finished / f"{table}.csv"
    whole = path.read_text()
    path.write_text("".join(whole.splitlines(keepends=True)[:5]))
    with pytest.raises(UserError, match=rf"{table}.csv is damaged \(it has 4 rows"):
        getattr(Run(finished), table)
    path.write_text(whole[:-3])
    with pytest.raises(UserError, match="last line is cut short"):
        getattr(Run(finished), table)


def test_a_folder_whose_trace_is_cut_short_is_not_scored(finished):
    path = finished / "trace.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(UserError, match="it has 17 rows, and the run wrote 18"):
        read_trace(finished)


def test_zeroed_outcomes_are_named(finished):
    zero_the_middle(finished / "outcomes.parquet")
    with pytest.raises(UserError, match=r"outcomes.parquet is damaged"):
        Run(finished).rescored("paper")


@pytest.mark.parametrize("part", ["schedule", "reward", "inputs", "status", "settings"])
def test_a_record_that_lacks_a_part_is_named(tmp_path, part):
    folder = train(tiny(algorithm="oracle"), tmp_path).folder
    edit_record(folder, lambda record: record.pop(part))
    with pytest.raises(UserError, match=rf"run.json is damaged \(.*{part}"):
        Run(folder)


def test_a_zeroed_state_is_never_resumed(unfinished):
    zero_the_middle(unfinished / "resume.safetensors")
    with pytest.raises(UserError, match=r"resume.safetensors is damaged.*checksum"):
        train(tiny(), unfinished, resume=True)
    (unfinished / "resume.safetensors").unlink()  # as the message advises
    assert len(train(tiny(), unfinished, resume=True).trace) == 18


def test_a_run_begun_on_a_gpu_is_not_resumed_without_one(unfinished, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    edit_record(unfinished, lambda record: record["resolved"].update(device="cuda:0"))
    with pytest.raises(UserError, match="began on cuda:0"):
        train(tiny(), unfinished, resume=True)


def test_resuming_needs_no_cache(intact, unfinished, tmp_path, monkeypatch):
    whole = Run(intact / "finished")
    monkeypatch.setenv("FIDELITY_CACHE", str(tmp_path / "empty"))
    resumed = train(tiny(), unfinished, resume=True)
    assert resumed.trace.rewards.tolist() == whole.trace.rewards.tolist()
    assert not (tmp_path / "empty" / "starts").exists()


def test_resume_with_no_run_and_no_settings_starts_nothing(tmp_path):
    with pytest.raises(UserError, match="no run to resume"):
        cli.app(["train", "--out", str(tmp_path / "x"), "--resume"], standalone_mode=False)
    assert not (tmp_path / "x").exists()


def test_resume_says_what_happened(tmp_path, capsys):
    (reward := tmp_path / "r.yaml").write_text("terms: [{name: resolution, weight: 1}]")
    settings = tiny(algorithm="oracle", reward=str(reward))
    train(settings, tmp_path / "run", resume=True)
    assert "no run to resume" in capsys.readouterr().err
    train(settings, tmp_path / "run", resume=True)
    assert capsys.readouterr().err.endswith("had finished, so nothing was trained.\n")
    reward.write_text("terms: [{name: resolution, weight: 5}]")
    train(settings, tmp_path / "run", resume=True)
    assert "Its reward has changed since" in capsys.readouterr().err


def test_a_full_disk_names_the_folder(tmp_path, monkeypatch):
    def full(path, content):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    monkeypatch.setattr(pathlib.Path, "write_bytes", full)
    with pytest.raises(WorkFailed, match=f"^The disk that holds {tmp_path / 'run'} is full"):
        train(tiny(algorithm="oracle"), tmp_path / "run")
    with pytest.raises(WorkFailed, match=f"^The disk that holds {cache_folder()} is full"):
        run_many([tiny(algorithm="oracle", seed=4040)])
