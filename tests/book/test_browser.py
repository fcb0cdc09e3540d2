"""Finding a browser and printing with it. Scripts stand in for other systems' browsers."""

import os
import re
import sys
from pathlib import Path

import pytest
from pypdf import PdfReader

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.book.site.pdf import NAME, find_browser, write_pdf

PRINTS = """
import pypdf
pdf = Path(next(x for x in sys.argv if x.startswith("--print-to-pdf=")).partition("=")[2])
writer = pypdf.PdfWriter()
writer.add_blank_page(10, 10)
writer.add_named_destination("/p0", 0)
writer.add_metadata({"/Subject": " ".join(sys.argv[1:])})
writer.write(pdf)
"""
CONFINED = """
page = Path(sys.argv[-1].removeprefix("file://"))
(image,) = re.findall('src="file://(.*?)"', page.read_text())
for path in [page, image, *(x.partition("=")[2] for x in sys.argv if "=/" in x)]:
    assert not Path(path).relative_to(Path.home()).parts[0].startswith(".")
assert Path(image).is_file()
"""
NO_SANDBOX = 'if "--no-sandbox" not in sys.argv: sys.exit("FATAL: No usable sandbox!")'


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """An empty home and PATH, and no `os.geteuid`."""
    for name in ("HOME", "PATH", "PROGRAMFILES(X86)", "LOCALAPPDATA"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.delenv("FIDELITY_BROWSER", raising=False)
    monkeypatch.delattr(os, "geteuid")


def program(path, source=PRINTS):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{sys.executable}\nimport re, sys\nfrom pathlib import Path\n{source}")
    path.chmod(0o755)
    return path


def printed(root):
    """Print a site of one page, and give the browser's arguments."""
    (root / "html").mkdir(parents=True)
    (root / "_config.yml").write_text("title: T")
    (root / "_toc.yml").write_text("root: index")
    (root / "html" / "index.html").write_text('<article class="bd-article"><img src="a.svg">')
    (root / "html" / "a.svg").write_text("<svg/>")
    write_pdf(root, root / "html", root / "pdf")
    return PdfReader(root / "pdf" / NAME).metadata.subject.split()


@pytest.mark.parametrize(
    "place",
    [
        "PATH/google-chrome-stable",
        "HOME/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
        "LOCALAPPDATA/Google/Chrome/Application/chrome.exe",
        "PROGRAMFILES(X86)/Microsoft/Edge/Application/msedge.exe",
    ],
)
def test_a_browser_is_found_where_each_system_keeps_it(tmp_path, place):
    wanted = program(tmp_path / place)
    assert Path(find_browser()) == wanted


def test_the_setting_names_the_browser_and_no_other_is_taken(tmp_path, monkeypatch):
    program(tmp_path / "PATH" / "chromium")
    monkeypatch.setenv("FIDELITY_BROWSER", "~/my browser")
    with pytest.raises(UserError, match="FIDELITY_BROWSER is ~/my browser"):
        find_browser()
    wanted = program(tmp_path / "HOME" / "my browser")
    assert Path(find_browser()) == wanted


@pytest.mark.parametrize(
    ("source", "given_up"), [("", False), (NO_SANDBOX, True)], ids=["has", "lacks"]
)
def test_the_sandbox_is_given_up_only_where_there_is_none(tmp_path, source, given_up):
    program(tmp_path / "PATH" / "chromium", source + PRINTS)
    assert ("--no-sandbox" in printed(tmp_path / "book")) == given_up


@pytest.mark.parametrize("kind", ["link", "script"])
def test_a_snap_is_given_only_what_it_can_see(tmp_path, kind):
    if kind == "link":
        (tmp_path / "PATH" / "chromium").symlink_to(program(tmp_path / "snap", CONFINED + PRINTS))
    else:
        program(tmp_path / "PATH" / "chromium-browser", "# /snap/bin/chromium" + CONFINED + PRINTS)
    assert "--headless" in printed(tmp_path / "HOME" / ".hidden")
    assert [path.name for path in (tmp_path / "HOME").iterdir()] == [".hidden"]


def test_a_browser_that_fails_is_named_with_its_own_words(tmp_path):
    path = program(tmp_path / "PATH" / "chromium", 'sys.exit("No fonts")')
    with pytest.raises(WorkFailed, match=f"(?s){re.escape(str(path))} could not print.*No fonts"):
        printed(tmp_path / "book")
