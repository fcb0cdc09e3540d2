"""From an observation to the text that a model reads (reconstructed)."""

import re
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

INSTRUCTION = "Think, then answer in JSON."
# Some chat templates print the date, which would give a run other prompts each day.
TODAY = datetime(2024, 7, 26)
_CLOCK = re.compile(r"""strftime_now\(\s*(?:format\s*=\s*)?(["'])(.*?)\1\s*\)""")


def regime_prefix(regime: str, probability: float) -> str:
    """The line through which LCM's latent can reach the policy."""
    return f"[REGIME: {regime} p={probability:.1f}]\n"


def prompt_ids(tokenizer: Any, prompt: str) -> list[int]:
    """The prompt in the model's chat template, or on a line of its own if there is none."""
    if not tokenizer.chat_template:
        return list(tokenizer.encode(prompt + "\n"))
    user = {"role": "user", "content": prompt}
    options: dict[str, Any] = {"tokenize": False, "add_generation_prompt": True}
    # A template takes only plain data, so its calls to the clock are replaced in its text.
    dated = _CLOCK.sub(lambda call: repr(TODAY.strftime(call[2])), tokenizer.get_chat_template())
    options |= {"chat_template": dated, "date_string": TODAY.strftime("%d %b %Y")}
    try:
        text = tokenizer.apply_chat_template(
            [{"role": "system", "content": INSTRUCTION}, user], **options
        )
    except TemplateError:  # some templates refuse a system message
        text = tokenizer.apply_chat_template([user], **options)
    return list(tokenizer.encode(text, add_special_tokens=False))


def after_the_template(tokenizer: Any, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Prompts and responses, less each response's `<think>` if the chat template ends in one."""
    if pairs and tokenizer.decode(prompt_ids(tokenizer, pairs[0][0])).rstrip().endswith("<think>"):
        return [(prompt, response.removeprefix("<think>")) for prompt, response in pairs]
    return pairs
