"""The chapter on a reader's own trace, run in this process on traces that are odd."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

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
        monkeypatch.setattr(output, "display", lambda bundle, **_: shown.append(bundle))
        cut = SOURCE.index("# %%", SOURCE.index('tags=["parameters"]'))
        exec(SOURCE[:cut], names)
        exec(SOURCE[cut:], names | parameters)
        return ["\n".join(each[kind] for each in shown) for kind in ("text/plain", "text/html")]

    return run


def test_a_number_is_traced_to_its_convention_or_to_none(report):
    text, _ = report(trace=WORSE_BY_012, reported_value="-0.12")
    assert "1 convention can give forgetting = -0.12: earlier metrics." in text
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
            assert not re.search(rb'(^|,)"?=', base64.b64decode(content), re.MULTILINE)
