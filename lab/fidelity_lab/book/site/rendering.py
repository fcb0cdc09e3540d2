"""One pass of Sphinx over a book whose chapters have been executed."""

import contextlib
import io
import re
import shutil
import tempfile
from pathlib import Path

import yaml

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.book.extension import Site, requested
from fidelity_lab.console import report
from fidelity_lab.store.writing import disk_full, says_full, scratch_folder


def render(source: Path, site: Site, html: Path, banner: str = "") -> None:
    """Make the folder `html` from the book in `source`. Any warning is a failure."""
    from jupyter_book.sphinx import build_sphinx

    report("Rendering")
    token, log = requested.set(site), io.StringIO()
    try:
        with (
            scratch_folder() as scratch,
            contextlib.redirect_stdout(log),
            contextlib.redirect_stderr(log),
        ):
            config = yaml.safe_load((source / "_config.yml").read_bytes()) or {}
            if banner:
                sphinx = config.setdefault("sphinx", {}).setdefault("config", {})
                sphinx.setdefault("html_theme_options", {})["announcement"] = banner
            Path(scratch, "_config.yml").write_text(yaml.safe_dump(config))
            failure = build_sphinx(
                source,
                Path(scratch, "html"),
                noconfig=True,
                path_config=str(Path(scratch, "_config.yml")),
                confoverrides={
                    "external_toc_path": (source / "_toc.yml").as_posix(),
                    "latex_individualpages": False,
                },
                warningiserror=True,
                keep_going=True,
                quiet=True,
            )
            if not failure:
                shutil.move(Path(scratch, "html"), html)
    except yaml.YAMLError as error:
        raise UserError(f"_config.yml is not valid YAML: {error}") from None
    finally:
        requested.reset(token)
    if failure and says_full(f"{failure} {log.getvalue()}"):  # Sphinx returns or logs the error
        raise disk_full(tempfile.gettempdir())
    if failure:
        said = re.sub(r"\x1b\[[\d;]*m", "", log.getvalue()).replace(f"{source}/", "").strip()
        raise WorkFailed(f"Rendering failed, and nothing was replaced.\n{said or failure}")
