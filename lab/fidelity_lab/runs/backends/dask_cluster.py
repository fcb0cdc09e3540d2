"""Runs on a Dask cluster. Inputs and results travel as bytes, so no disk need be shared."""

import contextlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from fidelity.errors import UserError, WorkFailed
from fidelity.settings import Settings
from fidelity_lab.processes import ONE_THREAD, start_child
from fidelity_lab.runs.inputs import input_digests, input_paths, own_classes, own_code, task_files
from fidelity_lab.runs.own_code import class_source, named_in
from fidelity_lab.runs.request import RunRequest
from fidelity_lab.runs.run import RUN_JSON, Run
from fidelity_lab.runs.training import train
from fidelity_lab.store.digests import digest, files_in
from fidelity_lab.store.fingerprints import run_code
from fidelity_lab.store.writing import writing_to

Files = dict[str, bytes]
CONNECT_SECONDS = 10


class Cluster:
    """A Dask cluster as an executor. Each run that it gives lasts until the next is received."""

    def __init__(self, client: Any, scratch: Path) -> None:
        self.client, self.folder = client, scratch / "run"
        self.executor = client.get_executor(pure=False)
        self.packed: dict[str, tuple[dict[str, str], Any]] = {}

    def submit(self, request: RunRequest) -> Future[Any]:
        settings = request.settings
        inputs = digest([input_paths(settings), own_classes(settings), str(task_files(settings))])
        if inputs not in self.packed:  # a task of its own, so that it is sent once
            moved, files = _pack_inputs(settings)
            self.packed[inputs] = moved, self.client.submit(dict, list(files.items()))
        moved, sent = self.packed[inputs]
        return self.executor.submit(_on_worker, settings.model_dump() | moved, sent, request.code)

    def receive(self, request: RunRequest, result: Any) -> Path:
        shutil.rmtree(self.folder, ignore_errors=True)
        with writing_to(tempfile.gettempdir()):
            _unpack(result, self.folder)
            _restore_paths(self.folder, request.settings)
        request.check()
        return self.folder

    def capacity(self) -> str:
        return f"on {len(self.client.nthreads())} workers"

    def abandon(self) -> None:
        self.executor.shutdown(wait=False)


@contextlib.contextmanager
def cluster(scheduler: str) -> Iterator[Cluster]:
    with _connect(scheduler) as client, tempfile.TemporaryDirectory() as scratch:
        if client.run_on_scheduler(importlib.util.find_spec, "fidelity_lab") is None:
            raise UserError(
                f"The Dask scheduler at {scheduler} lacks Fidelity, which it needs to read the "
                "runs that it hands out. Install the client's version there, and start it again."
            )
        yield Cluster(client, Path(scratch))


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise UserError("--scheduler needs Dask: pip install 'dask[distributed]'.") from None
    try:
        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot reach a Dask scheduler at {scheduler}: {error}.") from None


def _pack(path: Path, name: str) -> Files:
    return {(name / x.relative_to(path)).as_posix(): x.read_bytes() for x in files_in(path)}


def _unpack(files: Files, folder: Path) -> None:
    for name, content in files.items():
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise WorkFailed(f"The cluster sent a file named {name!r}, outside its folder.")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _pack_inputs(settings: Settings) -> tuple[dict[str, str], Files]:
    """Where each input will lie in the worker's scratch folder, and the files to put there."""
    moved = {}
    files: Files = {}
    for name, given in input_paths(settings).items():
        path = Path(given).expanduser()
        moved[name] = f"inputs/{name}/{path.resolve().name}"
        files |= _pack(path, moved[name])
    code = own_code(settings)
    for path in {*code, *(path for name in own_classes(settings) for path in class_source(name))}:
        if "site-packages" not in path.parts:  # an installed package is the worker's to have
            files |= _pack(path, path.name)
    for path in (Path(os.path.abspath(name)) for name in (*task_files(settings), *named_in(code))):
        if path.is_relative_to(Path.cwd()):  # any other is the worker's to have
            files |= _pack(path, path.relative_to(Path.cwd()).as_posix())
    return moved, files


def _restore_paths(folder: Path, settings: Settings) -> None:
    """Make the run name the client's files, not the worker's copies."""
    record = Run(folder).record | {"settings": settings.model_dump()}
    record["inputs"] = input_digests(settings)
    (folder / RUN_JSON).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    described = folder / "checkpoint" / "policy.json"
    if described.exists() and "model" in input_paths(settings):
        policy = json.loads(described.read_bytes())
        if "contents" in policy["base"]:
            policy["base"] = record["inputs"]["model"]
            described.write_text(json.dumps(policy, indent=2) + "\n", encoding="utf-8")


def _on_worker(values: dict[str, Any], files: Files, source: str) -> Files:
    """A process of its own: a worker's threads share torch's generator and imported modules."""
    with tempfile.TemporaryDirectory() as scratch:
        _unpack(files, Path(scratch))
        finished = subprocess.run(
            [sys.executable, "-P", "-m", __name__, str(os.getpid()), source],
            input=json.dumps(values),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            cwd=scratch,
            env=os.environ | ONE_THREAD,
        )
        if finished.returncode:
            last = finished.stderr.strip().rpartition("\n")[2]
            killed = f"Its process was killed by signal {-finished.returncode}."
            raise WorkFailed(killed if finished.returncode < 0 else last)
        return _pack(Path(scratch, "run.out"), ".")


if __name__ == "__main__":
    start_child(int(sys.argv[1]))
    try:
        if run_code() != sys.argv[2]:
            raise UserError("The worker has another version of Fidelity. Install the client's.")
        train(Settings(**json.load(sys.stdin)), "run.out")
    except (UserError, WorkFailed) as error:
        sys.exit(str(error))
