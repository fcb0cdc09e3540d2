"""One model behind the `openai` client. No text leaves this file with a credential in it."""

import base64
import json
import os
import re
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from fidelity.errors import UserError, WorkFailed

KEY, ADDRESS = "OPENAI_API_KEY", "OPENAI_BASE_URL"
HIDDEN, NO_KEY = "[hidden]", "none"
MAX_QUOTED = 300  # characters of a server's error


class NoAnswer(Exception):
    """A request failed, so its run has stopped."""


class Refused(NoAnswer, UserError):
    """The request must be mended."""


class Outage(NoAnswer, WorkFailed):
    """The same request may work later."""


class Reply(NamedTuple):
    text: str
    cut_off: bool


class Chat:
    """Making one checks the extra and the variables, and sends nothing."""

    def __init__(self, name: str) -> None:
        try:
            import openai
        except ImportError:
            raise UserError(
                "A model behind an API needs the extra `openai`: pip install openai"
            ) from None
        secrets = [*{_key()} - {NO_KEY}, *_secrets_in_address()]
        try:
            self.client = openai.OpenAI()
        except Exception as error:  # whose text may quote the address
            raise UserError(
                f"The openai client cannot start ({type(error).__name__}). Check {ADDRESS} and "
                "any proxy variables."
            ) from None
        url = self.client.base_url
        self.name, self.host = name, f"{url.host}:{url.port}" if url.port else url.host
        self._secrets = _pattern(secrets)

    def ask(self, messages: list[Any], **options: Any) -> Reply:
        """One request, which the client tries again as it sees fit."""
        create = self.client.chat.completions.with_raw_response.create
        try:
            body = create(model=self.name, messages=messages, **options).content
        except Exception as error:
            failure = self._explained(error)
        else:
            return self._reply(body)
        raise failure  # out here, so that it does not carry the client's error, and its request

    def close(self) -> None:
        self.client.close()

    def _reply(self, body: bytes) -> Reply:
        try:
            choice = json.loads(body)["choices"][0]
            said = choice["message"].get("content") or choice["message"].get("refusal") or ""
            if isinstance(said, list):  # some servers send it in parts
                said = "".join(part.get("text", "") for part in said)
            return Reply(self._clean(said), choice.get("finish_reason") == "length")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            shown = self._quoted(body.decode(errors="replace"))
        raise Outage(
            f"What {self.host} sent is not a chat completion ({shown}). Check {ADDRESS}, which "
            "usually ends in /v1."
        )

    def _explained(self, error: Exception) -> NoAnswer:
        import openai

        if not isinstance(error, openai.APIStatusError):
            cause = error.__cause__ or error
            return Outage(
                f"No answer came from {self.host} ({type(cause).__name__}). Check the connection "
                f"and {ADDRESS}."
            )
        status = error.status_code
        if status == 401:  # not quoted, since servers repeat a part of the key here
            return Refused(f"{self.host} refused the key (HTTP 401). Check {KEY}.")
        body = error.body
        words = body.get("message") or body.get("detail") or body if type(body) is dict else body
        said = f"HTTP {status}: {self._quoted(str(words or ''))}"
        if status in (408, 409, 429) or status >= 500:
            return Outage(f"{self.host} cannot answer now ({said}).")
        if status == 403:
            return Refused(f"{self.host} denied the use of {self.name!r} ({said}). Check {KEY}.")
        if status == 404:
            return Refused(
                f"{self.host} does not know the model {self.name!r} ({said}). Check its name, and "
                f"{ADDRESS}, which usually ends in /v1."
            )
        return Refused(
            f"{self.host} refused the request for {self.name!r} ({said}). Check the model's name. "
            "Some models also refuse temperature or max_response_tokens."
        )

    def _clean(self, text: str) -> str:
        """JSON can carry half of a surrogate pair, which no UTF-8 file can."""
        return self._secrets.sub(HIDDEN, text.encode(errors="replace").decode())

    def _quoted(self, text: str) -> str:
        return " ".join(self._clean(text).split())[:MAX_QUOTED].rstrip(".") or "it was empty"


def _key() -> str:
    key = os.environ.get(KEY, "")
    if not key:
        raise UserError(
            f"{KEY} is not set. Set it to your key, or to `{NO_KEY}` if none is needed."
        )
    if not re.fullmatch(r"[!-~]+", key):
        raise UserError(f"{KEY} holds a space, a line break or a character outside ASCII. Mend it.")
    return key


def _secrets_in_address() -> list[str]:
    if ADDRESS not in os.environ:
        return []
    try:
        url = urlsplit(os.environ[ADDRESS])
        sound = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise UserError(f"{ADDRESS} is not an address such as http://localhost:8000/v1. Mend it.")
    given = [url.username or "", url.password or ""]
    login = list(map(unquote, given))
    as_sent = [base64.b64encode(":".join(login).encode()).decode()] if any(login) else []
    return [*given, *login, *as_sent, *(value for _, value in parse_qsl(url.query))]


def _pattern(secrets: list[str]) -> re.Pattern[str]:
    """Matches each secret as a server may echo it.

    Local servers take any key, and hiding every `x` would spoil the answers. So one of under eight
    characters is matched only as a whole word, and one of under four not at all.
    """
    forms = {
        form
        for secret in secrets
        if len(secret) >= 4
        for escaped in [json.dumps(secret)[1:-1]]
        for form in (secret, quote(secret, safe=""), escaped, escaped.replace("/", r"\/"))
    }
    longest_first = sorted(forms, key=len, reverse=True)
    each = (re.escape(x) if len(x) >= 8 else rf"(?<!\w){re.escape(x)}(?!\w)" for x in longest_first)
    return re.compile("|".join(each) or "(?!)")
