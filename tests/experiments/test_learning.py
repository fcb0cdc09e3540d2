from fidelity_lab.experiments.learning_summary import learning
from fidelity_lab.runs import run_variants


def test_ppo_learns_drops_at_the_shift_and_learns_again():
    runs = run_variants({"ppo": {}}, 5)
    runs |= run_variants({name: {"algorithm": name} for name in ("frozen", "oracle")}, 1)
    found = learning(runs["ppo"], runs["frozen"], runs["oracle"])
    print(found, found.closed, found.won_back)
    assert found.closed >= 0.7
    assert found.drop >= 0.15 * found.before_shift
    assert found.won_back >= 0.5
    assert found.parsed >= 0.9
