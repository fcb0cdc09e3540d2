"""One model behind the `openai` client. No text leaves this file with a credential in it."""

import base64
import json
import math
import os
import re
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.console import report

KEY, ADDRESS, TIMEOUT = "OPENAI_API_KEY", "OPENAI_BASE_URL", "FIDELITY_API_TIMEOUT"
HIDDEN, NO_KEY = "[hidden]", "none"
MAX_QUOTED = 300  # characters of a server's error
USUAL_TIMEOUT, CONNECT_TIMEOUT = 120.0, 5.0  # seconds
RATE_LIMIT_RETRIES = 14  # the client's waits between so many add up to over a minute
# With these the server says that it failed, though its status is 200.
FAILED = ("error", "insufficient_system_resource", "abort")
# Ollama reads only the first of the cap's names, and OpenAI's reasoning models only the second.
CAP_NAMES = ("max_tokens", "max_completion_tokens")


class NoAnswer(Exception):
    """A request failed, so its run has stopped."""


class Refused(NoAnswer, UserError):
    """The request must be mended."""


class Outage(NoAnswer, WorkFailed):
    """The same request may work later."""


class Reply(NamedTuple):
    text: str
    finish_reason: str | None


class Chat:
    """Making one checks the extra and the variables, and sends nothing."""

    def __init__(self, name: str) -> None:
        try:
            import openai
        except ImportError:
            raise UserError(
                "A model behind an API needs the extra `openai`: pip install openai"
            ) from None
        key, address, self._timeout = _key(), _address(), _timeout()
        try:
            self.client = openai.OpenAI(
                # The client would put each request's path after the query.
                base_url=address and address._replace(query="", fragment="").geturl(),
                default_query=address and dict(parse_qsl(address.query, keep_blank_values=True)),
                timeout=openai.Timeout(self._timeout, connect=min(self._timeout, CONNECT_TIMEOUT)),
            )
        except Exception as error:  # whose text may quote the address
            raise UserError(
                f"The openai client cannot start ({type(error).__name__}). Check {ADDRESS} and "
                "any proxy variables."
            ) from None
        url = self.client.base_url
        self.name, self.host = name, f"{url.host}:{url.port}" if url.port else url.host
        self._secrets = _pattern([*{key} - {NO_KEY}, *(_secrets_in(address) if address else ())])
        self._cap_names = list(CAP_NAMES)

    def ask(self, messages: list[Any], **options: Any) -> Reply:
        """The model's reply, or else `NoAnswer`."""
        try:
            body = self._send(self.client, messages, options)
        except Exception as error:
            failure = self._explained(error)
        else:
            return self._reply(body)
        raise failure  # out here, so that it does not carry the client's error, and its request

    def close(self) -> None:
        self.client.close()

    def _send(self, client: Any, messages: list[Any], options: dict[str, Any]) -> bytes:
        """One request, which the client tries again as it sees fit."""
        import openai

        fields = dict(options)
        if cap := fields.pop("max_completion_tokens", None):
            fields |= dict.fromkeys(self._cap_names, cap)
        try:
            create = client.chat.completions.with_raw_response.create
            return create(model=self.name, messages=messages, **fields).content
        except openai.RateLimitError as error:
            # Only this is worth so many tries: a wrong address or a hung server should fail soon.
            if client is not self.client or error.code == "insufficient_quota":
                raise
            report(f"{self.host} is limiting the rate of requests. Waiting, and trying again.")
            client = client.with_options(max_retries=RATE_LIMIT_RETRIES)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            named = [name for name in self._cap_names if name in str(error.body)]
            if not (cap and named and len(self._cap_names) > 1):
                raise
            self._cap_names.remove(named[0])
        return self._send(client, messages, options)

    def _reply(self, body: bytes) -> Reply:
        try:
            choice = json.loads(body)["choices"][0]
            reason = choice.get("finish_reason")
            if reason in FAILED:
                cause = f": {self._words(choice['error'])}" if choice.get("error") else ""
                raise Outage(f"{self.host} cannot answer now (finish_reason {reason}{cause}).")
            said = choice["message"].get("content") or choice["message"].get("refusal") or ""
            if isinstance(said, list):  # some servers send it in parts
                said = "".join(part.get("text", "") for part in said)
            return Reply(self._clean(said), None if reason is None else self._quoted(str(reason)))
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
            if type(cause).__name__ == "ReadTimeout":
                return Outage(
                    f"No answer came from {self.host} within {self._timeout:g} s. If the model "
                    f"needs longer, set {TIMEOUT} to more seconds."
                )
            return Outage(
                f"No answer came from {self.host} ({type(cause).__name__}). Check the connection "
                f"and {ADDRESS}."
            )
        status = error.status_code
        if status == 401:  # not quoted, since servers repeat a part of the key here
            return Refused(f"{self.host} refused the key (HTTP 401). Check {KEY}.")
        said = f"HTTP {status}: {self._words(error.body)}"
        if status in (408, 409, 429) or status >= 500:
            return Outage(f"{self.host} cannot answer now ({said}).")
        if status == 402:
            return Refused(f"{self.host} asks for payment ({said}). Add credit to the account.")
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

    def _words(self, error: Any) -> str:
        if isinstance(error, dict):
            error = error.get("message") or error.get("detail") or error
        return self._quoted(str(error or ""))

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


def _timeout() -> float:
    try:
        seconds = float(os.environ.get(TIMEOUT) or USUAL_TIMEOUT)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 86_400:
        raise UserError(f"{TIMEOUT} must be a number of seconds, above 0 and up to a day. Mend it.")
    return seconds


def _address() -> SplitResult | None:
    if ADDRESS not in os.environ:
        return None
    try:
        url = urlsplit(os.environ[ADDRESS])
        sound = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise UserError(f"{ADDRESS} is not an address such as http://localhost:8000/v1. Mend it.")
    return url


def _secrets_in(url: SplitResult) -> list[str]:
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
