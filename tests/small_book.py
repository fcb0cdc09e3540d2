"""A book of one chapter, for the tests of building, rerunning and serving."""

import json
import os
import re
import shutil
import signal
import subprocess
import urllib.error
import urllib.request

import psutil

from fidelity_lab.book.chapters import find_book
from fidelity_lab.book.site.queue import Queue
from fidelity_lab.runs.mode import Mode
from support import COMMAND, ROOT

CHAPTER = """\
# %% [markdown]
# # Sums
#
# First prose.

# %%
from typing import Annotated, Literal

from pydantic import Field

# %% tags=["parameters"]
# How many; n = 2 is usual.
seeds: Annotated[int, Field(ge=1, le=9)] = 3
label: str = "plain"  # Any text.
numbers: list[int] = [1]
loud: bool = True
kind: Literal["a", "b"] = "a"

# %%
import os
import sys

from fidelity_lab.book import page
from fidelity.metrics import gap_tail

with open(os.environ["EXECUTIONS"], "a") as log:
    log.write(sys.executable + "\\n")
page.say(f"Label {page.plain(label)}, tail {gap_tail(10)}, numbers {numbers}, loud {loud}.")
figure, axes = page.subplots()
page.figure(figure, "empty", "Nothing.", "Empty axes.")
page.claim("few", "Seeds are few.", holds=seeds < 5, evidence=f"There are {seeds}.")

# %% [markdown]
# ```{exercise}
# :label: product
#
# What is six times seven?
# ```
#
# ```{solution-start} product
# :class: dropdown
# ```
#
# Secret working.

# %%
page.answer(6 * 7, hint="Count in sevens.")

# %% [markdown]
# ```{solution-end}
# ```
#
# Last prose.
"""


class SmallBook:
    """A book of one chapter, with the real configuration."""

    def __init__(self, root):
        self.root, self.chapter = root, root / "chapters" / "sums.py"
        self.html, self.log = root / "_build" / "html", root.parent / "executions"
        shutil.copytree(ROOT / "book" / "_static", root / "book" / "_static")
        for name in ("_config.yml", "book/ledger.md"):
            shutil.copy(ROOT / name, root / name)
        toc = "format: jb-book\nroot: book/ledger\nchapters:\n  - file: chapters/sums\n"
        (root / "_toc.yml").write_text(toc)
        self.chapter.parent.mkdir()
        self.chapter.write_text(CHAPTER)
        self.log.touch()

    def edit(self, old, new):
        assert old in self.chapter.read_text()
        self.chapter.write_text(self.chapter.read_text().replace(old, new))

    def without_figure(self):
        """Spare the kernel its slowest imports. Every line stays in its place."""
        for start in ("page.say(", "figure, axes =", "page.figure(", "from fidelity.metrics"):
            self.edit(f"\n{start}", f"\n# {start}")

    def use_cell(self, code, parameters=""):
        """Make the chapter one cell, whose kernel starts quickly since it draws nothing."""
        log = 'import os; print("ran", file=open(os.environ["EXECUTIONS"], "a"), flush=True)'
        self.chapter.write_text(
            f'# %% [markdown]\n# # Sums\n\n# %% tags=["parameters"]\n{parameters}\n\n'
            f"# %%\n{log}\n{code}\n"
        )

    def copy_chapter(self, *names):
        for name in names:
            shutil.copy(self.chapter, self.chapter.with_stem(name))
            with (self.root / "_toc.yml").open("a") as toc:
                toc.write(f"  - file: chapters/{name}\n")

    @property
    def executions(self):
        return self.log.read_text().splitlines()

    @property
    def page(self):
        return (self.html / "chapters" / "sums.html").read_text()


def execute(**changed):
    """The small book's chapter, from the current folder."""
    with Queue() as queue:
        return queue.submit(find_book().chapter("sums"), changed, Mode()).result()


class Server:
    """`fidelity serve` on a small book."""

    def __init__(self, book, environment=None):
        self.book, self.folder, self.environment = book, book.root.parent, environment or {}
        self.start()

    def start(self, port=0):
        own = {"FIDELITY_CACHE": "cache", "EXECUTIONS": "executions", "HOME": "home"}
        self.process = subprocess.Popen(
            [*COMMAND, "serve", "--no-browser", "--port", str(port)],
            cwd=self.book.root,
            env=os.environ | {k: str(self.folder / x) for k, x in own.items()} | self.environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        said = self.process.stdout.readline()
        found = re.search(r"(http://127\.0\.0\.1:(\d+))/fidelity/\?token=(\w+)", said)
        self.entry, self.origin, self.port, self.token = found[0], *found.groups()

    def stop(self, how=signal.SIGINT):
        """Gives the processes that it had started."""
        family = [each.pid for each in psutil.Process(self.process.pid).children(recursive=True)]
        self.process.send_signal(how)
        self.process.communicate(timeout=180)
        return family

    def ask(self, path, body=None, token=True, **headers):
        headers |= {"Authorization": f"token {self.token}"} if token else {}
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(self.origin + path, data, headers)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as got:
                return got.status, got.read().decode(errors="replace")
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
