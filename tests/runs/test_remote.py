"""A frozen model behind an API. Every server here is one that the test starts on loopback."""

import base64
import json
import shutil
import socket
import subprocess
import sys
import threading
import time
import traceback
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest

from fidelity.errors import UserError, WorkFailed
from fidelity.metrics import score
from fidelity.policy.dialogue import HISTORY_STEPS, response_in
from fidelity.settings import Settings
from fidelity.tasks.registry import TASKS
from fidelity.tasks.responses import parse_action
from fidelity_lab.runs import Run, read_sweep, run_many, sweep, train
from fidelity_lab.runs.idle_settings import notices
from fidelity_lab.runs.model_api.journal import JOURNAL
from fidelity_lab.runs.models import locate
from support import COMMAND, ROOT, fidelity, refused, wait_until

pytest.importorskip("openai")

KEY, NAME = "sk-test/0123456789abcdef", "lab/model:v2@main"
API = {"algorithm": "frozen", "model": f"openai:{NAME}"}
WORDS = ["-p", "algorithm", "frozen", "-p", "model", API["model"]]
LIVE = """
import dataclasses
from fidelity.tasks.registry import TASKS

TASK = dataclasses.replace(TASKS["allocation_outbound"], replays=False)
MUTE = dataclasses.replace(TASK, instructions=None)
"""


def asked(**changes):
    """Six steps."""
    usual = {"environment": "allocation_outbound", "steps_per_configuration": 2}
    return Settings(**API | usual | changes)


def completion(text, finish="stop"):
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": finish}]}


def error(status, message="Something is wrong."):
    return status, {"error": {"message": message}}


def by_the_prompt(request):
    """A reply that changes with any character of the prompt."""
    mark = zlib.crc32(json.dumps(request["messages"]).encode())
    return completion(f'So:\n```json\n{{"action": "standard={mark % 997} bulk=500"}}\n```')


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock, request = (
            self.server,
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
        )
        mock.requests.append(request)
        mock.authorization, mock.path = self.headers["Authorization"], self.path
        status, body = mock.answer(request)
        if status is None:
            return
        if status == 200:
            mock.answered.append(request)
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        if mock.says_when_to_retry:
            self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class Mock(ThreadingHTTPServer):
    says_when_to_retry = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.mend()

    def mend(self):
        self.requests, self.answered, self.answer = [], [], by_the_prompt

    def fail_after(self, count, failure=lambda: error(503)):
        self.answer = lambda x: by_the_prompt(x) if len(self.answered) < count else failure()


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with Mock() as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://{mock.host}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield mock
        mock.shutdown()


def stopped(server, settings, folder, answers, resume=False):
    """Leave a run that an outage stopped, and give the requests that were answered."""
    server.mend()
    server.fail_after(answers)
    with pytest.raises(WorkFailed, match="cannot answer now"):
        train(settings, folder, resume)
    answered = server.answered
    server.mend()
    return answered


def everything_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    tables = [pd.read_parquet(x).to_csv() for x in files if x.suffix == ".parquet"]
    return "".join([*tables, *(x.read_text(errors="replace") for x in files)])


def test_one_copy_is_the_default_and_any_other_number_sticks():
    one, thirty = Settings(**API), Settings(**API, copies=30)
    assert (one.copies, one.api_model, one.changed()) == (1, NAME, API)
    assert thirty.replace(seed=1).copies == Settings(**thirty.model_dump()).copies == 30
    assert Settings().replace(**API) == one
    assert one.replace(model="embedded").copies == 30


def test_a_script_ignores_the_model(server, tmp_path):
    run = train(asked(algorithm="oracle"), tmp_path / "run")
    assert (run.settings.copies, server.requests) == (20, [])
    assert run.record["notices"][0].startswith("model has no effect")


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"algorithm": "ppo"}, "Set algorithm to frozen"),
        ({"algorithm": "mine:Own"}, "Set algorithm to frozen"),
        ({"checkpoint": "runs/old"}, "Leave out checkpoint"),
        ({"model": "openai:"}, "openai:NAME"),
    ],
)
def test_settings_refuse_what_an_api_cannot_do(changes, remedy):
    with pytest.raises(UserError, match=remedy):
        asked().replace(**changes)


def test_idle_settings_are_noted():
    assert notices(asked(temperature=0.5, max_response_tokens=9, copies=2)) == []
    assert notices(asked(lora_rank=2, device="cpu")) == [
        "lora_rank and device have no effect: the model is behind an API."
    ]


def test_neither_the_cache_nor_the_hub_takes_such_a_model(server):
    with pytest.raises(UserError, match="never cached"):
        run_many([asked()])
    with pytest.raises(UserError, match="behind an API"):
        locate(API["model"])
    assert server.requests == []


def test_a_task_without_instructions_is_refused(own_module):
    folder = own_module("live", LIVE) / "run"
    with pytest.raises(UserError, match="live:MUTE has no instructions"):
        train(asked(environment="live:MUTE"), folder)
    assert not folder.exists()


@pytest.mark.parametrize("environment", TASKS)
def test_every_task_runs_and_is_scored(server, tmp_path, environment):
    server.answer = lambda request: completion(request["messages"][0]["content"])
    settings = asked(environment=environment)
    run = train(settings, tmp_path / "run")
    instructions = settings.task.instructions(settings.options)
    assert server.requests[0]["messages"][0] == {"role": "system", "content": instructions}
    assert run.outcomes["model_reply"].tolist() == [instructions] * len(server.requests)
    assert not run.outcomes["invalid"][0]  # so the instructions' own example is legal
    assert run.rescored(settings.reward).rewards.tolist() == run.trace.rewards.tolist()
    assert len(score(run.trace, upper_bound=run.bounds()).shifts) == 2
    files = sorted(path.name for path in run.folder.iterdir())
    assert files == ["outcomes.parquet", "run.json", "trace.csv", "updates.csv"]


def test_only_what_was_set_is_sent(server, tmp_path):
    train(asked(), tmp_path / "plain")
    train(asked(temperature=0.5, max_response_tokens=40), tmp_path / "set")
    first, last = ({**server.requests[i], "messages": None} for i in (0, -1))
    assert first == {"model": NAME, "messages": None}
    assert last == first | {"temperature": 0.5, "max_completion_tokens": 40, "max_tokens": 40}
    assert server.authorization == f"Bearer {KEY}"


def test_a_temperature_of_zero_is_sent_to_an_api_and_refused_for_other_models(server, tmp_path):
    run = train(asked(temperature=0), tmp_path / "run")
    assert [request["temperature"] for request in server.requests] == [0] * 6
    assert Run(run.folder).settings.temperature == 0
    with pytest.raises(UserError, match="must be greater than 0 unless"):
        run.settings.replace(model="embedded")


@pytest.mark.parametrize(
    ("known", "status", "words"),
    [
        ("max_completion_tokens", 400, "'max_tokens' is unsupported. Use 'max_completion_tokens'."),
        ("max_tokens", 422, "Extra inputs are not permitted: max_completion_tokens"),
    ],
)
def test_a_name_for_the_cap_that_is_refused_is_sent_once(server, tmp_path, known, status, words):
    def strict(request):
        sound = request.keys() == {"model", "messages", known}
        return by_the_prompt(request) if sound else error(status, words)

    server.answer = strict
    train(asked(max_response_tokens=40), tmp_path / "run")
    assert [request[known] for request in server.answered] == [40] * 6
    assert len(server.requests) == 7


def test_the_cap_is_never_left_out(server, tmp_path):
    server.answer = lambda _: error(400, "max_tokens or max_completion_tokens is too large")
    with pytest.raises(UserError, match="too large"):
        train(asked(max_response_tokens=40), tmp_path / "run")
    assert [request["max_completion_tokens"] for request in server.requests] == [40, 40]


@pytest.mark.parametrize("path", ["/v1", "/v1/"])
def test_a_query_in_the_address_follows_the_path(server, tmp_path, monkeypatch, path):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://{server.host}{path}?api-version=2024-10-21&a=b")
    train(asked(), tmp_path / "run")
    assert server.path == "/v1/chat/completions?api-version=2024-10-21&a=b"


def test_each_copy_is_shown_its_own_last_steps_and_no_label(server, tmp_path):
    run = train(asked(copies=2, steps_per_configuration=5), tmp_path / "run")
    *past, now = run.outcomes.query("copy == 1").itertuples()
    prompt = server.requests[-1]["messages"][1]["content"]
    assert [line.removesuffix(" | episode ended") for line in prompt.splitlines()[1:]] == [
        *(
            f"saw {x.observation} | answered {x.response} | reward {x.reward:.3f}"
            for x in past[-HISTORY_STEPS:]
        ),
        "",
        f"Now: {now.observation}",
    ]
    assert prompt.count("episode ended") == 2
    assert "wms_drop" not in json.dumps(server.requests)


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ('{"action": "a"}', "a"),
        ('```json\n{\n  "action": "a"\n}\n```', "a"),
        ('Not {"action": "b"} but {"action": "a", "why": "{"}. {"note": 1} {"cut', "a"),
        ('Well: {"action": "a", "else": {"action": "b"}}', "a"),
        ('<think>{"action": "b"}</think> So {"action": "a"}.', "a"),
        ('<think>{"action": "b"}</think> I give up.', None),
        ('<think>Perhaps {"action": "b"}, or', None),
        ('Here: {"action": 3}', None),
        ("standard=1", None),
    ],
)
def test_how_a_reply_becomes_an_action(reply, action):
    assert parse_action(response_in(reply)) == action
    assert action or response_in(reply) == reply


@pytest.mark.parametrize(
    ("answer", "note"),
    [
        (completion(None), "were empty"),
        (completion("", "length"), "were cut off"),
        (completion("No \ud800"), "held no JSON object"),
    ],
)
def test_a_useless_reply_is_played_and_noted_once(server, tmp_path, capsys, answer, note):
    server.answer = lambda _: answer
    run = train(asked(), tmp_path / "run")
    assert run.outcomes["invalid"].tolist() == [True] * len(server.requests) == [True] * 6
    assert capsys.readouterr().err.count(note) == len(run.record["notices"]) == 1


def test_the_count_comes_before_the_first_request(server, tmp_path, capsys):
    said = []
    server.answer = lambda request: said.append(capsys.readouterr().err) or by_the_prompt(request)
    train(asked(copies=2), tmp_path / "run")
    assert f"will make 12 requests to {NAME} at {server.host}" in said[0]
    assert len(said) == 12


def test_the_client_alone_tries_again(server, tmp_path):
    server.answer = lambda request: by_the_prompt(request) if server.requests[2:] else error(429)
    assert train(asked(), tmp_path / "run").status == "finished"
    assert len(server.requests) == 8
    server.mend()
    server.fail_after(0)
    with pytest.raises(WorkFailed):
        train(asked(), tmp_path / "down")
    assert len(server.requests) == 3


def test_the_retries_outlast_a_limit_of_a_minute(server, tmp_path, monkeypatch, capsys):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    server.says_when_to_retry = False
    server.answer = lambda request: by_the_prompt(request) if sum(waits) > 60 else error(429)
    assert train(asked(), tmp_path / "run").status == "finished"
    assert capsys.readouterr().err.count("is limiting the rate") == 1


def test_a_quota_that_is_spent_is_not_waited_for(server, tmp_path):
    server.answer = lambda _: (429, {"error": {"message": "Spent", "code": "insufficient_quota"}})
    with pytest.raises(WorkFailed, match="Spent"):
        train(asked(), tmp_path / "run")
    assert len(server.requests) <= 3


def test_a_hung_server_is_given_up_after_the_time_that_was_set(server, tmp_path, monkeypatch):
    held = threading.Event()
    server.answer = lambda _: (held.wait(), (None, None))[1]
    monkeypatch.setenv("FIDELITY_API_TIMEOUT", "0.2")
    monkeypatch.setattr(time, "sleep", lambda _: None)
    try:
        with pytest.raises(WorkFailed, match=r"within 0\.2 s.*FIDELITY_API_TIMEOUT"):
            train(asked(), tmp_path / "run")
    finally:
        held.set()


@pytest.mark.parametrize(
    "failure",
    [
        completion("", "error"),
        completion('{"action": "standard=1 bulk=1"}', "insufficient_system_resource"),
        (200, {"choices": [{"finish_reason": "error", "error": {"message": f"Lost {KEY}"}}]}),
    ],
)
def test_a_reply_that_the_server_says_failed_is_asked_for_again(server, tmp_path, failure):
    whole, wanted = train(asked(), tmp_path / "whole"), server.requests
    server.mend()
    server.fail_after(2, lambda: failure)
    with pytest.raises(WorkFailed, match=r"cannot answer now \(finish_reason") as caught:
        train(asked(), tmp_path / "run")
    assert KEY not in str(caught.value)
    assert len(Run(tmp_path / "run").trace) == 2
    server.mend()
    run = train(asked(), tmp_path / "run", resume=True)
    assert (server.requests, run.record["digests"]) == (wanted[2:], whole.record["digests"])


def test_each_replys_reason_is_stored_even_across_a_stop(server, tmp_path):
    reasons = ["stop", "content_filter", "length", None]
    answers = iter([*(completion("No", reason) for reason in reasons[:3]), completion("", "error")])
    server.answer = lambda _: next(answers)
    with pytest.raises(WorkFailed):
        train(asked(copies=2), tmp_path / "run")
    server.answer = lambda _: completion("No", None)
    stored = train(asked(copies=2), tmp_path / "run", resume=True).outcomes["finish_reason"]
    assert [None if pd.isna(reason) else reason for reason in stored[:4]] == reasons


def test_a_stored_journal_with_no_reasons_is_taken_up(server, tmp_path):
    folder = shutil.copytree(ROOT / "tests/released/stored/journal-format-2", tmp_path / "old")
    run = train(Run(folder).settings, folder, resume=True)
    assert len(server.requests) == 7
    assert run.outcomes["finish_reason"].isna().tolist() == [True] * 5 + [False] * 7
    whole = train(run.settings, tmp_path / "whole").outcomes
    pd.testing.assert_frame_equal(*(x.drop(columns="finish_reason") for x in (run.outcomes, whole)))


@pytest.mark.parametrize("answers", [0, 1, 2, 8, 16])
def test_a_resumed_run_asks_exactly_what_was_left(server, tmp_path, capsys, answers):
    whole, wanted = train(asked(copies=3), tmp_path / "whole"), server.requests
    before = stopped(server, asked(copies=3), tmp_path / "run", answers)
    with (tmp_path / "run" / JOURNAL).open("a") as journal:
        journal.write('{"step": 2, "co')
    before += stopped(server, asked(copies=3), tmp_path / "run", 1, resume=True)
    run = train(asked(copies=3), tmp_path / "run", resume=True)
    assert before + server.requests == wanted
    assert f"has {17 - answers} request" in capsys.readouterr().err
    assert run.record["digests"] == whole.record["digests"]


def test_a_stopped_run_shows_its_steps_so_far(server, tmp_path):
    stopped(server, asked(copies=2), tmp_path / "run", 7)
    run = Run(tmp_path / "run")
    assert (run.status, len(run.trace), len(run.outcomes)) == ("unfinished", 3, 6)


def test_a_task_that_does_not_replay_keeps_its_steps(server, own_module, capsys):
    folder, settings = own_module("live", LIVE) / "run", asked(environment="live:TASK", copies=2)
    stopped(server, settings, folder, 8)
    kept = Run(folder).outcomes
    run = train(settings, folder, resume=True)
    assert "New worlds took over at step 4" in capsys.readouterr().err
    assert (len(server.requests), len(run.trace)) == (4, 6)
    assert server.requests[0]["messages"][1]["content"].count("answered") == 4
    pd.testing.assert_frame_equal(run.outcomes[:8], kept)


def test_a_damaged_journal_is_refused_and_left_alone(server, tmp_path):
    stopped(server, asked(), tmp_path / "run", 3)
    journal = tmp_path / "run" / JOURNAL
    journal.write_text(damaged := journal.read_text().replace('"step": 1', '"step": 7', 1))
    with pytest.raises(UserError, match="damaged at line 3"):
        train(asked(), tmp_path / "run", resume=True)
    assert (journal.read_text(), server.requests) == (damaged, [])


@pytest.mark.parametrize("signal", [2, 9])
def test_no_answer_is_lost_to_a_signal(server, tmp_path, signal):
    held, folder = threading.Event(), tmp_path / "run"
    server.fail_after(5, lambda: (held.wait(), (None, None))[1])
    words = ["train", *WORDS, "-p", "steps_per_configuration", "2", "-p", "copies", "2"]
    with subprocess.Popen([*COMMAND, *words, "--out", folder]) as process:
        try:
            wait_until(lambda: len(server.requests) == 6)
        finally:
            process.send_signal(signal)
    held.set()
    server.mend()
    resumed = fidelity("train", "--out", folder, "--resume", PYTHONPROFILEIMPORTTIME=1)
    assert "7 requests left, of 12" in resumed.stderr
    assert (len(server.requests), len(Run(folder).outcomes)) == (7, 12)
    assert " torch\n" not in resumed.stderr


@pytest.mark.parametrize(
    ("answer", "kind", "message"),
    [
        (error(401, f"Bad key {KEY}"), UserError, "refused the key"),
        (error(402, f"No credit on {KEY}"), UserError, r"asks for payment .*Add credit"),
        (error(403, f"Not for {KEY}"), UserError, "denied the use"),
        (error(404, f"No such model for {KEY}"), UserError, "does not know the model"),
        (error(400, "x" * 290 + KEY), UserError, "refused the request"),
        (error(429, f"No quota on {KEY}"), WorkFailed, r"No quota on \[hidden\]"),
        ((502, f"<html>{KEY}</html>".encode()), WorkFailed, "cannot answer now"),
        ((200, f"<html>{KEY}</html>".encode()), WorkFailed, "not a chat completion"),
        ((200, json.dumps([KEY]).replace("/", r"\/").encode()), WorkFailed, "not a chat"),
        ((200, b""), WorkFailed, "it was empty"),
        ((200, {"choices": []}), WorkFailed, "not a chat completion"),
        (completion({"key": KEY}), WorkFailed, "not a chat completion"),
        ((None, None), WorkFailed, "No answer came"),
    ],
)
def test_each_failure_has_one_message_without_the_key(
    server, tmp_path, monkeypatch, answer, kind, message
):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    server.answer = lambda request: answer if server.requests[2:] else by_the_prompt(request)
    with pytest.raises(kind, match=message) as caught:
        train(asked(), tmp_path / "run")
    assert caught.value.__context__ is None
    shown = "".join(traceback.format_exception(caught.value))
    assert KEY[:7] not in shown + everything_in(tmp_path)
    assert len(Run(tmp_path / "run").trace) == 2


def test_credentials_that_a_reply_echoes_are_hidden(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://reader:open%20sesame@{server.host}/v1")
    secrets = [KEY, "reader", "open sesame", base64.b64encode(b"reader:open sesame").decode()]
    echo = json.dumps({"action": " ".join(secrets)})
    server.answer = lambda _: error(500, echo) if server.answered[1:] else completion(echo)
    with pytest.raises(WorkFailed) as caught:
        train(asked(), tmp_path / "run")
    written = everything_in(tmp_path) + str(caught.value) + capsys.readouterr().err
    assert "[hidden] [hidden] [hidden] [hidden]" in written
    assert [secret for secret in secrets if secret in written] == []


@pytest.mark.parametrize("key", ["1", "x", "press", "none"])
def test_a_stand_in_for_a_key_spoils_no_answer(server, tmp_path, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    said = '{"action": "express=1", "doubts": "none"}'
    server.answer = lambda _: completion(said)
    assert set(train(asked(), tmp_path / "run").outcomes["response"]) == {said}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        *(("FIDELITY_API_TIMEOUT", x, "number of seconds") for x in ("soon", "0", "nan", "inf")),
        ("OPENAI_API_KEY", "", "OPENAI_API_KEY is not set"),
        ("OPENAI_API_KEY", f"{KEY}\n", "a line break"),
        ("OPENAI_BASE_URL", f"me:{KEY}@HOST/v1", "not an address"),
        ("OPENAI_BASE_URL", f"http://me:{KEY}@HOST/v1", "not an address"),
    ],
)
def test_bad_variables_are_refused_first(server, tmp_path, monkeypatch, name, value, message):
    monkeypatch.setenv(name, value.replace("HOST", server.host))
    with pytest.raises(UserError, match=message) as caught:
        train(asked(), tmp_path / "run")
    assert KEY[:7] not in "".join(traceback.format_exception(caught.value))
    assert (server.requests, list(tmp_path.iterdir())) == ([], [])


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(UserError, match="extra `openai`"):
        train(asked(), tmp_path / "run")


def test_a_misspelt_model_leaves_the_folder_free_and_an_outage_says_what_to_do(server, tmp_path):
    server.fail_after(0, lambda: error(404))
    refused(fidelity("train", *WORDS[:-1], "openai:oops", "--out", tmp_path), "does not know")
    server.fail_after(1)
    down = fidelity("train", *WORDS, "--out", tmp_path)
    assert (down.returncode, "Traceback" in down.stderr) == (1, False)
    assert "add --resume" in down.stderr


def test_a_sweep_says_its_total_and_loses_nothing_to_an_outage(server, tmp_path, capsys):
    grid = [asked(), asked(seed=1), asked(algorithm="oracle")]
    server.fail_after(8)
    first = sweep(grid, tmp_path, jobs=1)
    assert capsys.readouterr().err.startswith(f"This sweep will make 12 requests to {NAME}")
    assert (first.made, len(first.failures)) == (2, 1)
    server.mend()
    assert sweep(grid, tmp_path, jobs=1) == (1, 2, {})
    assert "will make 4 requests" in capsys.readouterr().err
    assert sweep(grid, tmp_path, jobs=1) == (0, 3, {})
    assert len(server.requests) == 4
    assert [run.settings for run in read_sweep(tmp_path)] == grid
    assert not (tmp_path / "unfinished").exists()


@pytest.mark.hub
def test_smollm2_behind_transformers_serve(tmp_path, monkeypatch):
    for package in ("fastapi", "uvicorn"):
        pytest.importorskip(package, reason="needs pip install 'transformers[serving]'")
    name, log = "HuggingFaceTB/SmolLM2-135M-Instruct", tmp_path / "server.log"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
    serve = [Path(sys.executable).with_name("transformers"), "serve", name, "--device", "cpu"]
    serve += ["--dtype", "float32", "--host", "127.0.0.1", "--port", str(port)]
    serve += ["--log-level", "info"]
    settings = asked(model=f"openai:{name}", steps_per_configuration=1, max_response_tokens=40)
    with log.open("w") as file, subprocess.Popen(serve, stdout=file, stderr=file) as process:
        try:
            wait_until(lambda: "running on" in log.read_text() or process.poll() is not None, 900)
            assert process.poll() is None, log.read_text()
            run = train(settings, tmp_path / "run")
        finally:
            process.kill()
    assert [bool(reply.strip()) for reply in run.outcomes["model_reply"]] == [True] * 3
    assert log.read_text().count("POST /v1/chat/completions") == len(run.trace) == 3
    assert KEY not in everything_in(run.folder)
