"""Finding Chromium, Chrome or Edge, and having it print a page."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.store.writing import writing_to

SETTING = "FIDELITY_BROWSER"
_COMMANDS = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
    *("microsoft-edge", "chrome", "msedge"),
)
_MAC_FOLDERS = ("/Applications", "~/Applications")
_MAC_APPS = ("Chromium", "Google Chrome", "Microsoft Edge")
_WINDOWS_FOLDERS = ("PROGRAMFILES", "PROGRAMFILES(X86)", "LOCALAPPDATA")
_WINDOWS_APPS = (
    "Chromium/Application/chrome.exe",
    "Google/Chrome/Application/chrome.exe",
    "Microsoft/Edge/Application/msedge.exe",
)
_OPTIONS = (
    *("--headless", "--disable-gpu", "--virtual-time-budget=60000"),
    *("--disable-background-networking", "--disable-component-update", "--no-first-run"),
    *("--no-pdf-header-footer", "--generate-pdf-document-outline"),
    "--use-mock-keychain",  # or macOS asks for a password
)


def find_browser() -> str:
    if named := os.environ.get(SETTING):
        if path := shutil.which(os.path.expanduser(named)):
            return path
        raise UserError(f"{SETTING} is {named}, which is not a program. Give the browser's path.")
    for path in filter(None, map(shutil.which, [*_COMMANDS, *_usual_places()])):
        return path
    raise UserError(
        f"--pdf needs Chromium, Chrome or Edge. Install one, or set {SETTING} to its path."
    )


def _usual_places() -> Iterator[str]:
    """On macOS and Windows, a browser is not on the PATH."""
    for app in _MAC_APPS:
        for folder in _MAC_FOLDERS:
            yield os.path.expanduser(f"{folder}/{app}.app/Contents/MacOS/{app}")
    for app in _WINDOWS_APPS:
        for folder in filter(None, map(os.environ.get, _WINDOWS_FOLDERS)):
            yield str(Path(folder, app))


@contextlib.contextmanager
def folder_that_it_sees(browser: str) -> Iterator[Path]:
    """A scratch folder. A snap sees only the home folder, and nothing hidden in it."""
    parent = Path.home() if _is_snap(Path(browser)) else tempfile.gettempdir()
    # On Windows the browser's helpers may hold its profile open for a while after it ends.
    with (
        writing_to(parent),
        tempfile.TemporaryDirectory("", "fidelity-", parent, ignore_cleanup_errors=True) as scratch,
    ):
        yield Path(scratch).resolve()


def _is_snap(browser: Path) -> bool:
    """Its command is a link to `snap`, or a script that runs one, as `chromium-browser` is."""
    if browser.resolve().name == "snap":
        return True
    with contextlib.suppress(OSError), browser.open("rb") as file:
        return file.read(2) == b"#!" and b"/snap/bin/" in file.read()
    return False


def print_page(browser: str, page: Path, pdf: Path) -> None:
    pdf.unlink(missing_ok=True)
    places = [f"--user-data-dir={page.parent / 'profile'}", f"--print-to-pdf={pdf}", page.as_uri()]
    done = _run([browser, *_OPTIONS, *places])
    # It has no sandbox for root, or where Ubuntu forbids user namespaces. The page is our own.
    if done.returncode and "sandbox" in done.stderr.lower():
        done = _run([browser, "--no-sandbox", *_OPTIONS, *places])
    if done.returncode or not pdf.exists():
        raise WorkFailed(
            f"{browser} could not print the book. {SETTING} can name another Chromium, Chrome or "
            f"Edge.\n{done.stderr[-1000:]}"
        )


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    except OSError as error:
        raise UserError(f"Cannot start {command[0]}: {error.strerror}. Check {SETTING}.") from None
