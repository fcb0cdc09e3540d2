"""Where the server's pages are, and where it writes notebooks."""

from pathlib import Path

BOOK, API = "/fidelity/", "/fidelity-api/"
LIST = "reruns.html"
"""The page of all reruns, beside the book's first page."""
NOTEBOOKS = Path("_runs", "notebooks")
