from fidelity.statistics.rankings import rank, reversals, swaps


def test_only_a_steady_paired_lead_is_told_apart():
    # b leads a by 1, 1.1 and 0.9. c's mean is the highest, from one lucky seed.
    found = rank({"a": [0, 10, 20], "b": [1, 11.1, 20.9], "c": [0, 10, 29]})
    assert str(found) == "c > b > a"
    assert found.pairs == [("c", "b"), ("c", "a"), ("b", "a")]
    assert found.separated == [("b", "a")]


def test_one_seed_gives_an_order_and_tells_nothing_apart():
    found = rank({"a": [0], "b": [100]})
    assert (str(found), found.separated) == ("b > a", [])


def test_a_tie_is_shown_and_is_no_swap():
    tied, untied = rank({"a": [1, 2], "b": [1, 2], "c": [0, 0]}), rank({"a": [1], "b": [2]})
    assert str(tied) == "a = b > c"
    assert swaps(rank({"a": [1], "b": [1]}), untied) == []
    assert swaps(untied, tied) == []


def test_a_swap_is_a_reversal_only_if_both_orders_are_supported():
    first = rank({"a": [2, 2, 2], "b": [1, 1, 1]})
    by_luck = rank({"a": [2, 2, 2], "b": [1, 1, 7]})
    steadily = rank({"a": [2, 2, 2], "b": [3, 3, 3]})
    assert swaps(first, by_luck) == swaps(first, steadily) == [("a", "b")]
    assert reversals(first, by_luck) == []
    assert reversals(first, steadily) == [("a", "b")]
    assert swaps(first, first) == reversals(first, first) == []
