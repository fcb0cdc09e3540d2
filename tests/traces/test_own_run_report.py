"""The chapter on a reader's own trace, run in this process on traces that are odd."""

import base64
import io
import re
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from fidelity.errors import UserError
from fidelity.metrics import Trace
from fidelity_lab.book.page import output
from support import ROOT

SOURCE = (ROOT / "chapters" / "your_own_run.py").read_text(encoding="utf-8")
HOSTILE = ["<script>x</script>", "**b** $a^{$", '=1+"1', "e\x1b[2J\nf"]
WORSE_BY_012 = Trace([0.4, 0.6, 0.1, 0.2, 0.3, 0.46], list("AABBAA"))


@pytest.fixture
def report(monkeypatch):
    def run(**parameters):
        shown, names = [], {}
        monkeypatch.setattr(output, "get_ipython", lambda: SimpleNamespace(kernel=None))
        monkeypatch.setattr(output, "display", lambda bundle, **_: shown.append(bundle))
        cut = SOURCE.index("# %%", SOURCE.index('tags=["parameters"]'))
        exec(SOURCE[:cut], names)
        exec(SOURCE[cut:], names | parameters)
        return ["\n".join(each[kind] for each in shown) for kind in ("text/plain", "text/html")]

    return run


def download(markup, name):
    content = re.search(rf"name={name}\.csv;base64,([\w+/=]+)", markup)[1]
    return pd.read_csv(io.BytesIO(base64.b64decode(content)), dtype=str)


def test_a_number_is_traced_to_its_convention_or_to_none(report):
    text, markup = report(trace=WORSE_BY_012, reported_value="-0.12")
    assert "1 convention can give forgetting = -0.12: earlier metrics." in text
    assert "could be chance" not in text
    assert "under the defaults" in markup
    text, _ = report(trace=WORSE_BY_012, reported_metric="stability", reported_value=7)
    assert "No convention in this book gives stability = 7." in text
    assert "rule these out:\n\n- earlier metrics" in text


def test_one_row_is_enough(report):
    text, _ = report(trace=Trace([1], ["a"]), reported_value="0")
    assert "No shift" in text
    assert "does not exist for the trace" in text


def test_hundreds_of_shifts_beside_a_trace_with_none(report):
    many = Trace(np.arange(600) / 600, np.repeat(np.arange(300) % 50, 2))
    text, _ = report(trace=many, second_trace=Trace([1, 2], ["z", "z"]), upper_bound=1.0)
    assert "too many shifts to mark (299)" in text
    assert "Second trace" in text


def test_runs_on_different_schedules_are_drawn_one_by_one(report):
    runs = [WORSE_BY_012, Trace([0.1, 0.2, 0.3, 0.4], list("ABBA"))]
    text, _ = report(trace=runs, upper_bound=1.0)
    assert "Reward: 2 of 2 runs, with the shifts of the first." in text
    assert "The pair of the recorded answers is in bold." in text


def test_hostile_labels_stay_text(report):
    frame = pd.DataFrame({"run": np.repeat(HOSTILE[:2], 8), "task": np.repeat(HOSTILE * 2, 2)})
    _, markup = report(trace=frame.assign(reward=-1.0), configuration=HOSTILE[1])
    assert "The metrics of **b** $a^{$ under" in re.sub("</?span>", "", markup)
    assert "<script" not in markup
    assert "\x1b" not in markup
    files = re.findall(r"name=[\w-]+\.(svg|csv);base64,([\w+/=]+)", markup)
    assert {kind for kind, _ in files} == {"svg", "csv"}
    for kind, content in files:
        if kind == "svg":
            ElementTree.fromstring(base64.b64decode(content))  # a control character would raise
        else:
            assert not re.search(rb'(^|,)"?=|\x1b', base64.b64decode(content), re.MULTILINE)


def test_ten_long_labels_and_large_means_are_shown_whole(report):
    labels = [f"{'x' * 59}{n}{'y' * 40}" for n in range(10)]
    trace = Trace([1203, 1205] * 10, np.repeat(labels, 2))
    text, markup = report(trace=trace, tail_fraction=0.6)
    assert list(download(markup, "your-metrics").query("Metric == 'reward'")["Where"]) == labels
    assert re.search(rf"{labels[9]} +1204\n", text)
    assert "e+03" not in text
    assert "under the defaults" not in markup
    assert "with a tail of 0.6" in markup


def test_a_log_is_labelled_by_its_shifts_and_its_times_say_rows(report, tmp_path):
    log = pd.DataFrame({"time/total_timesteps": np.arange(1, 6) * 1024, "kind": "x"})
    log.assign(**{"rollout/ep_rew_mean": [1, 1, 0, 0, 3]}).to_csv(tmp_path / "progress.csv")
    options = {"shifts": "2048", "labels": "A,B", "where": "kind=x"}
    text, markup = report(trace=str(tmp_path / "progress.csv"), **options)
    times = download(markup, "your-metrics").set_index("Metric")[["Value", "Value, in steps"]]
    assert list(times.loc["adaptation"]) == ["3", "3072"]
    assert list(times.loc["recovery"]) == ["not in 3 rows", "not in 3072 steps"]
    assert "trailing mean" in text


def test_files_are_joined(report, tmp_path):
    paths = [tmp_path / "warm.csv", tmp_path / "cold.csv"]
    for path in paths:
        path.write_text("step,reward\n1,0.5\n")
    text, _ = report(trace=str(paths[0]), more_traces=[str(paths[1])], label_by_file=True)
    assert "2 files: 1 run, 2 rows in all, and 2 labels (warm, cold)" in text


def test_advice_is_given_as_the_chapters_own_parameters(report):
    odd = {"task": ["a"], "Gain": [1]}
    with pytest.raises(UserError, match=r"with columns=\{reward: NAME\}"):
        report(trace=odd)
    with pytest.raises(UserError, match="as in shifts=1000,2000"):
        report(trace={"reward": [1]})
    with pytest.raises(UserError, match=r"second_columns=\{shifts: '1000,2000'\}"):
        report(trace=odd, columns={"reward": "Gain"}, second_trace={"reward": [1]})
    with pytest.raises(UserError, match="Give `trace` too"):
        report(shifts="10")


def test_a_time_counted_from_0_is_found_and_its_match_is_doubted(report):
    # The running mean is 0 until each visit's last row, so the times are 29 and 30.
    rewards = [1, *[0] * 28, 1, *[0] * 29, 1]
    trace = Trace(rewards, ["a", *["b"] * 29, *["c"] * 30])
    text, _ = report(trace=trace, reported_metric="adaptation", reported_value="28.5")
    assert "segment anchor, segment window + counted from 0" in text
    assert "could be chance" in text


def test_a_sample_of_a_log_has_no_times(report):
    steps = np.cumsum(np.arange(1_000) % 7 + 1)
    sample = pd.DataFrame({"Wall time": 1.5, "Step": steps, "Value": 1.0})
    text, _ = report(trace=sample, shifts="2000", reported_metric="adaptation", reported_value=1)
    assert "they need the whole log" in text
    assert "No convention in this book gives adaptation = 1." in text
    whole = Trace([1, 1, 2, 2], list("0011"))
    text, _ = report(trace=whole, second_trace=sample, second_columns={"shifts": "2000"})
    assert "looks like a sample" in text
