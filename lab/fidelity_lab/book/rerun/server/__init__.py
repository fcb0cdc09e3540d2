"""`fidelity serve`: the book as an extension of Jupyter Server."""

from typing import Any


def _jupyter_server_extension_points() -> list[dict[str, Any]]:
    from fidelity_lab.book.rerun.server.extension import BookApp

    return [{"module": __name__, "app": BookApp}]
