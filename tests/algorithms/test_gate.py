import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fidelity.algorithms.gate import qwen_think_gate


@pytest.mark.parametrize(
    ("tokens", "gate"),
    [
        pytest.param('<think> low </think> {" close "} <|end|>', "0001111", id="usual"),
        pytest.param('{" close "}', "111", id="no thought"),
        pytest.param("<think> { </think> Ċ { x", "000011", id="a draft is skipped"),
        pytest.param("{ <think> x </think>", "1111", id="once open it stays open"),
        pytest.param("<think> </think> <think> { </think> {", "000001", id="two thoughts"),
        pytest.param('<think> low {" close', "0000", id="the thought never ends"),
        pytest.param('ok </think> {" close', "0011", id="the template opened the thought"),
        pytest.param('not { </think> {" close', "01111", id="so a draft in it opens the gate"),
        pytest.param("<think> low </think> close", "0000", id="no JSON"),
        pytest.param("< think > { </ think > {", "00011111", id="split tags open it early"),
        pytest.param('</ think >{" close', "0000", id="a glued brace"),
        pytest.param('<think> </think> ▁{" close', "0000", id="another family's space"),
        pytest.param("", "", id="no tokens"),
    ],
)
def test_cases_worked_by_hand(tokens, gate):
    assert qwen_think_gate(tokens.split()) == [mark == "1" for mark in gate]


@pytest.mark.parametrize("opening", ["{", '{"', "{Ċ", "Ġ{", 'Ġ{"', "Ġ{Ċ"])
def test_each_byte_level_opening_opens_it(opening):
    assert qwen_think_gate(["x", opening, "x"]) == [False, True, True]


@given(st.text("(){x", max_size=12))
def test_it_agrees_with_blanking_the_thoughts_out_of_the_text(text):
    blanked = re.sub(r"\([^)]*", lambda thought: " " * len(thought[0]), text)
    opening = (blanked + "{").index("{")
    tokens = [{"(": "<think>", ")": "</think>"}.get(letter, letter) for letter in text]
    assert qwen_think_gate(tokens) == [i >= opening for i in range(len(text))]
