"""Which tokens of a response the policy gradient reaches.

That the gate goes by one model family's literal tokens is reported. The rule is reconstructed.
"""

from collections.abc import Sequence

THINK_OPEN, THINK_CLOSE = "<think>", "</think>"
JSON_OPENINGS = ("{", '{"', "{Ċ", "Ġ{", 'Ġ{"', "Ġ{Ċ")
"""The tokens that open the gate, with Ġ for a space and Ċ for a line break."""


def qwen_think_gate(tokens: Sequence[str]) -> list[bool]:
    """True from the first JSON opening outside a think block. It sees tokens, not text."""
    thinking = False
    for position, token in enumerate(tokens):
        if token in (THINK_OPEN, THINK_CLOSE):
            thinking = token == THINK_OPEN
        elif token in JSON_OPENINGS and not thinking:
            return [False] * position + [True] * (len(tokens) - position)
    return [False] * len(tokens)
