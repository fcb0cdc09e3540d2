"""`offline` holds in a kernel that was forked with the hub's client already imported."""

import http.server
import threading

import pytest

from fidelity.errors import UserError
from fidelity_lab.book.chapters import Book
from fidelity_lab.book.site.queue import Queue
from fidelity_lab.runs.mode import Mode
from support import ROOT


@pytest.mark.slow
def test_a_model_named_offline_is_not_asked_of_the_hub(tmp_path, monkeypatch):
    asked = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

        do_GET = do_HEAD

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        chapter, values = Book(ROOT).chapter("pretrained_model"), {"offline": True, "model": "a/b"}
        with Queue(ahead=True) as queue, pytest.raises(UserError, match="Cannot get the model"):
            queue.submit(chapter, values, Mode()).result()
        hub.shutdown()
    assert asked == []
