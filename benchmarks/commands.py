"""Time and peak memory of the commands, in a copy of the book with an empty cache.

Name some to run only those: `commands.py run quick book tests slow`. Each time is also given as a
multiple of one default `fidelity train`, which is always measured, since machines' speeds vary.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

FIDELITY = [sys.executable, "-m", "fidelity"]
ROOT = Path(__file__).parents[1]


def memory(process: psutil.Process) -> int:
    """Bytes in use by a process and its descendants. A page that they share counts once."""
    try:
        return sum(p.memory_full_info().pss for p in [process, *process.children(recursive=True)])
    except psutil.Error:
        return 0


def measure(words: list[str], folder: Path, cache: Path) -> tuple[float, str]:
    """The seconds that a command takes, and what else to say of it."""
    environment = os.environ | {"FIDELITY_CACHE": str(cache)}
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        command = psutil.Popen(words, cwd=folder, env=environment, stdout=output)
        while True:
            try:
                status = command.wait(2)
                break
            except psutil.TimeoutExpired:
                peak = max(peak, memory(command))
        seconds = time.perf_counter() - started
        output.seek(0)
        executed = [line.strip() for line in output if line.startswith("Chapters")]
    if status:
        sys.exit(f"{' '.join(words)} failed.")
    return seconds, " ".join([f"{peak / 1e9:.2f} GB.", *executed])


def main() -> None:
    chosen = sys.argv[1:] or ["run", "quick", "book", "tests", "slow"]
    with tempfile.TemporaryDirectory() as scratch:
        book = Path(scratch, "book")
        subprocess.run([*FIDELITY, "init", book], check=True, capture_output=True)

        def fidelity(words: str, cache: str) -> tuple[float, str]:
            return measure([*FIDELITY, *words.split()], book, Path(scratch, cache))

        with_start, training = (fidelity(f"train --out runs/{x}", "train") for x in "ab")

        def show(label: str, measured: tuple[float, str]) -> None:
            seconds, more = measured
            print(
                f"{label}: {seconds:.1f} s, {seconds / training[0]:.2f} trains,", more, flush=True
            )

        show("train, making the supervised start", with_start)
        show("train", training)
        if "run" in chosen:
            for chapter in (
                *("ticket_world", "six_metrics", "final_20_percent", "anchors"),
                *("carrying_numbers_over", "reward_stacks", "ceiling_correction"),
            ):
                show(f"run {chapter}", fidelity(f"run {chapter}", "run"))
            for again in (f"run final_20_percent -p length {length}" for length in (7, 8)):
                show(again, fidelity(again, "run"))
        if "quick" in chosen:
            show("build --quick", fidelity("build --quick", "quick"))
        if "book" in chosen:
            show("build", fidelity("build", "built"))
            show("build, nothing changed", fidelity("build", "built"))
            with (book / "chapters" / "first_run.py").open("a", encoding="utf-8") as chapter_file:
                chapter_file.write("\n# %% [markdown]\n# One more sentence.\n")
            show("build, prose edited", fidelity("build", "built"))
        if "tests" in chosen:
            show("make test", measure(["make", "test"], ROOT, Path(scratch)))
        if "slow" in chosen:
            show("make test-slow", measure(["make", "test-slow"], ROOT, Path(scratch)))


if __name__ == "__main__":
    main()
