import csv
import io
import json

import pandas as pd
import pytest

from fidelity.errors import UserError
from fidelity_lab.store.delivery import MANIFEST, deliver, export_csv, files_under


@pytest.fixture
def made(tmp_path):
    def make(**files):
        folder = tmp_path / f"made-{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        for name, text in files.items():
            (folder / name).write_text(text)
        return folder

    return make


def test_our_files_are_replaced_and_the_users_are_left(made, tmp_path):
    out = tmp_path / "out"
    deliver(made(page="1", old="1", edited="1"), out)
    (out / "CNAME").write_text("mine")
    (out / "edited").write_text("mine")
    deliver(made(page="2"), out, replacing="")
    contents = {name: (out / name).read_text() for name in files_under(out)}
    assert contents == {"page": "2", "CNAME": "mine", "edited": "mine"}


@pytest.mark.parametrize("first", [{"a": "1"}, {"a": "1", "b": "1"}])
def test_nothing_is_written_if_one_file_is_the_users(made, tmp_path, first):
    out = tmp_path / "out"
    deliver(made(**first), out)
    (out / "b").write_text("mine")
    with pytest.raises(UserError, match="b was not written by Fidelity"):
        deliver(made(a="2", b="2"), out)
    assert [(out / name).read_text() for name in "ab"] == ["1", "mine"]


def test_the_list_of_our_files_cannot_reach_outside_its_folder(made, tmp_path):
    out = tmp_path / "out"
    deliver(made(a="1"), out)
    (tmp_path / "outside").write_text("1")
    (out / MANIFEST).write_text(
        json.dumps({"../outside": json.loads((out / MANIFEST).read_text())["a"]})
    )
    deliver(made(b="1"), out, replacing="")
    assert (tmp_path / "outside").exists()


def test_exported_text_is_never_a_formula_and_numbers_keep_every_digit():
    frame = pd.DataFrame(
        {"=name": ["=1+1", "@x", 'a,"b"', "-2+3"], "value": [-0.1, 1 / 3, 2, None]}
    )
    assert list(csv.reader(io.StringIO(export_csv(frame).decode()))) == [
        ["'=name", "value"],
        ["'=1+1", "-0.1"],
        ["'@x", "0.3333333333333333"],
        ['a,"b"', "2.0"],
        ["'-2+3", ""],
    ]
