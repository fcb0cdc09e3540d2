"""The extension's routes. Jupyter Server checks each request's token, host and origin."""

import asyncio
import json
import mimetypes
from collections.abc import Callable
from typing import Any, TypeVar

from jupyter_server.base.handlers import APIHandler, JupyterHandler
from jupyter_server.extension.application import ExtensionApp
from jupyter_server.utils import ensure_async
from tornado import web

from fidelity.errors import UserError, WorkFailed
from fidelity.inputs import MAX_YAML_BYTES
from fidelity_lab.book.rerun.server.addresses import API, BOOK

Result = TypeVar("Result")
LONGEST_POLL, POLL_STEP = 1.0, 0.03  # seconds


class BookApp(ExtensionApp):
    name = "fidelity"
    load_other_extensions = False

    def initialize_handlers(self) -> None:
        self.handlers += [
            (BOOK.rstrip("/"), web.RedirectHandler, {"url": BOOK}),
            (f"{BOOK}(.*)", Page, {"app": self}),
            (f"{API}progress/(.*)", Progress, {"app": self}),
            (f"{API}(rerun|check|lab|notebook|script|cancel|remove)", Action, {"app": self}),
        ]
        # It imports much, and the address should not wait for that.
        self.state = self.serverapp.io_loop.run_in_executor(None, _open_state)  # type: ignore[union-attr]

    async def stop_extension(self) -> None:
        await asyncio.to_thread((await self.state).close)


def _open_state() -> Any:
    from fidelity_lab.book.rerun.server.state import ServerState

    return ServerState()


class _OfTheBook(JupyterHandler):
    def initialize(self, app: BookApp) -> None:
        self.app = app

    async def ask(self, question: Callable[[Any], Result]) -> Result:
        """Call the server's state in a thread, so that the server answers others meanwhile."""
        return await asyncio.to_thread(question, await self.app.state)


class Page(_OfTheBook):
    @web.authenticated
    async def get(self, path: str) -> None:
        from fidelity_lab.book.rerun.server.views import answer

        path += "index.html" * (path == "" or path.endswith("/"))
        against, xsrf = self.get_argument("against", ""), self.xsrf_token.decode()
        status, content = await self.ask(lambda state: answer(state, path, against, xsrf))
        kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
        lasting = status == 200 and path.startswith("_static/")
        self.set_status(status)
        self.set_header("Content-Type", kind if isinstance(content, bytes) else "text/html")
        self.set_header("Cache-Control", "private, max-age=600" if lasting else "no-store")
        await self.finish(content)


class Progress(_OfTheBook, APIHandler):
    @web.authenticated
    async def get(self, path: str) -> None:
        """Answers as soon as the page is ready, or after a while with how far it has come."""
        from fidelity_lab.book.rerun.server.curves import curves_of
        from fidelity_lab.book.rerun.server.progress import progress_of

        clock = asyncio.get_running_loop().time
        until = clock() + LONGEST_POLL
        while (found := await self.ask(lambda state: progress_of(state, path))) and clock() < until:
            await asyncio.sleep(POLL_STEP)
        curves = await self.ask(lambda state: curves_of(state, path))
        await self.finish(json.dumps(found and found._asdict() | {"curves": curves}))


class Action(_OfTheBook, APIHandler):
    @web.authenticated
    async def post(self, action: str) -> None:
        from fidelity_lab.book.rerun.server.actions import act

        try:
            if len(self.request.body) > MAX_YAML_BYTES:
                raise UserError(f"The values are over {MAX_YAML_BYTES:,} bytes. Shorten them.")
            body = self.get_json_body()
            done = await self.ask(lambda state: act(state, action, body))
        except (UserError, WorkFailed, OSError) as error:
            done = {"problems": {"": str(error)}}
        if "notebook" in done:  # we wrote it, so its sliders may work
            await ensure_async(self.contents_manager.trust_notebook(done.pop("notebook")))
        self.set_status(400 if done.get("problems") and action != "check" else 200)
        await self.finish(json.dumps(done))
