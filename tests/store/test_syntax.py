import pytest

from fidelity_lab.store.syntax import imports_in, syntax_digest

SOURCE = '"""About."""\ndef f(x, /, y=None):\n    return f"{x:>{y}}é", 1.0, [], ()\n'


def hashed(tmp_path, text, name="a.py", docstrings=False):
    (tmp_path / name).write_bytes(text.encode())
    return syntax_digest(tmp_path / name, docstrings)


def test_comments_docstrings_layout_and_line_ends_do_not_count(tmp_path):
    same = [SOURCE.replace("About", "Else"), SOURCE.replace("\n", "  # why\r\n\r\n")]
    same += [
        SOURCE.replace("1.0", "(1.00)"),
        SOURCE.replace("    return", '    "Doc."\n    return'),
    ]
    assert {hashed(tmp_path, text) for text in same} == {hashed(tmp_path, SOURCE)}
    assert hashed(tmp_path, same[0], docstrings=True) != hashed(tmp_path, SOURCE, docstrings=True)


@pytest.mark.parametrize(
    ("old", "new"),
    [("1.0", "1"), ("1.0", "'1.0'"), ("None", "0"), ("None", "False"), ("[], ()", "(), []")],
)
def test_any_other_edit_does(tmp_path, old, new):
    assert hashed(tmp_path, SOURCE.replace(old, new)) != hashed(tmp_path, SOURCE)


def test_the_hash_is_the_same_under_every_python(tmp_path):
    """The record is made under one, and read under others. This value is from 3.11 to 3.14."""
    assert hashed(tmp_path, SOURCE) == "8aa197c680a6983fc1dc4265"


def test_yaml_counts_by_its_values_and_their_order(tmp_path):
    texts = ["a: 1\nb: 2", "# Why.\r\na: 1  # one\r\n\r\nb: 2\r\n", "b: 2\na: 1", "a: '1'\nb: 2"]
    first, commented, *others = (hashed(tmp_path, text, "a.yaml") for text in texts)
    assert commented == first and first not in others


def test_imports_are_found_in_functions_and_made_absolute(tmp_path):
    (tmp_path / "m.py").write_text("import a.b\ndef f():\n    from ..c import d\nfrom . import e")
    assert set(imports_in(tmp_path / "m.py", "p.q")) == {"a.b", "p.c", "p.c.d", "p.q", "p.q.e"}
