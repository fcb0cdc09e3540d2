"""How soon `fidelity serve` gives its address, and how long a click on Rerun takes.

It serves a copy of the book with an empty cache, and waits until that is built. It needs Chromium.
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from playwright.sync_api import Page, sync_playwright

FIDELITY = [sys.executable, "-m", "fidelity"]
PORTS = ["first.py", "second.py", "third.py"]
# Chapters that train nothing, each with a parameter and three values for it.
RERUNS = {
    "final_20_percent": ("length", [7, 8, 9]),
    "ticket_world": ("seed", [1, 2, 3]),
    "six_metrics": ("seed", [1, 2, 3]),
    "anchors": ("plateau", [0.7, 0.71, 0.72]),
    "carrying_numbers_over": ("rolling_window", [6, 7, 8]),
    "reward_stacks": ("worlds", [5, 6, 7]),
    "ceiling_correction": ("episode_length", [4, 5, 6]),
    "your_own_code": ("port", PORTS),
    # These can train, but not for such a change: they score the record's runs again.
    "when_quirks_matter": ("margin", [0.02, 0.03, 0.04]),
    "switch_audit": ("margin", [0.02, 0.03, 0.04]),
    "published_figures": ("near_perfect", [3, 4, 6]),
    "your_own_run": ("tail_fraction", [0.1, 0.3, 0.4]),
}
READING_SECONDS = 3  # between opening a page and clicking


def wait_until_built(server: psutil.Popen) -> None:
    for line in server.stderr:
        if line.startswith("Every page is ready."):
            return
        if line.startswith("The book is not whole."):
            sys.exit(line)


def click_to_page(tab: Page, address: str, name: str, value: object) -> float:
    tab.goto(address)
    tab.locator("details.fidelity-rerun > summary").click()
    tab.locator(f"details.fidelity-rerun [name={name}]").fill(str(value))
    time.sleep(READING_SECONDS)
    started = time.perf_counter()
    # Waiting for the summary itself would add up to half a second between Playwright's looks.
    with tab.expect_event("domcontentloaded", timeout=60_000):
        tab.get_by_role("button", name="Rerun", exact=True).click()
    seconds = time.perf_counter() - started
    tab.wait_for_selector("#what-changed")
    return seconds


def default_run(out: Path, seed: int, environment: dict[str, str]) -> float:
    """The yardstick, since the processor's speed varies by the day."""
    command = [*FIDELITY, "train", "-p", "seed", str(seed), "--out", out / f"run-{seed}"]
    started = time.perf_counter()
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        book = Path(scratch, "book")
        subprocess.run([*FIDELITY, "init", book], check=True, capture_output=True)
        for name in PORTS:
            (book / name).write_text("def replay_rows(rows):\n    return rows // 4\n")
        environment = os.environ | {"FIDELITY_CACHE": str(Path(scratch, "cache"))}
        started = time.perf_counter()
        server = psutil.Popen(
            [*FIDELITY, "serve", "--port", "0", "--no-browser"],
            cwd=book,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        try:
            address = re.search(r"http\S+", server.stdout.readline())[0]
            print(f"The address: {time.perf_counter() - started:.1f} s.", flush=True)
            wait_until_built(server)
            print(f"The whole book: {time.perf_counter() - started:.0f} s.", flush=True)
            tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            tab.goto(address)
            runs = [default_run(Path(scratch), seed, environment) for seed in (901, 902, 903)]
            print(f"A default run: {(usual := statistics.median(runs)):.1f} s.", flush=True)
            for chapter, (name, values) in RERUNS.items():
                page = f"{address.partition('?')[0]}chapters/{chapter}.html"
                seconds = statistics.median(click_to_page(tab, page, name, x) for x in values)
                print(f"{chapter}: {seconds:.1f} s, {seconds / usual:.2f} runs.", flush=True)
        finally:
            server.terminate()
            server.wait()


if __name__ == "__main__":
    main()
