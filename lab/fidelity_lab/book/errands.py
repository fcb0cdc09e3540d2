"""Work done in a process of its own, beside the caller's. Sphinx cannot share one."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.processes import start_child
from fidelity_lab.runs.record.index import FRESH


class Errand:
    """One of `frames [CHAPTER]`, `execute CHAPTER` and `build OUT`. Its result is in the cache."""

    def __init__(self, *words: str) -> None:
        self._said = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(os.getpid()), *words],
            env=os.environ | {FRESH: ""},
            stdin=subprocess.DEVNULL,
            stdout=self._said,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def wait(self) -> None:
        """Raises what went wrong, if anything did."""
        status = self._process.wait()
        with self._said:
            self._said.seek(0)
            said = self._said.read().decode(errors="replace").strip()
        if status:
            raise WorkFailed(said or "A process that was rendering the book was killed.")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


def _do(task: str, *words: str) -> None:
    from fidelity_lab.book.chapters import find_book

    if task == "frames":
        from fidelity_lab.book.rerun.frames import Frames

        book = find_book()
        Frames(book, *map(book.chapter, words)).make()
    elif task == "execute":
        from fidelity_lab.book.site.execution import execute

        execute(find_book().chapter(*words), {})
    else:
        from fidelity_lab.cli.book import build

        build(out=Path(*words))


if __name__ == "__main__":
    start_child(int(sys.argv[1]))
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    try:
        _do(*sys.argv[2:])
    except (UserError, WorkFailed) as error:
        print(error)
        sys.exit(1)
    except Exception as error:
        print(f"{type(error).__name__}: {error}")
        sys.exit(1)
