import pytest

from fidelity_lab.experiments.learning_summary import after_shift, final_fifth
from fidelity_lab.runs import run_variants
from fidelity_lab.tidy import scores_frame
from support import ROOT

pytestmark = pytest.mark.slow


def test_ppo_learns_drops_at_the_shift_and_learns_again():
    runs = run_variants({"ppo": {}}, 5)
    runs |= run_variants({name: {"algorithm": name} for name in ("frozen", "oracle")}, 1)
    measures = {
        "before": final_fifth,
        "after": after_shift,
        "later": lambda run: final_fifth(run, 1),
        "parsed": lambda run: final_fifth(run, -1, "parsed"),
    }
    means = scores_frame(runs, measures).groupby("variant").mean()
    ppo, frozen, oracle = (means.loc[name] for name in runs)
    assert ppo.before - frozen.before >= 0.7 * (oracle.before - frozen.before)
    assert ppo.before - ppo.after >= 0.15 * ppo.before
    assert ppo.later - ppo.after >= 0.5 * (ppo.before - ppo.after)
    assert ppo.parsed >= 0.9


def test_the_first_run_explains_every_column_of_the_update_log():
    (run,) = run_variants({"ppo": {}}, 1)["ppo"]
    chapter = (ROOT / "chapters" / "first_run.py").read_text(encoding="utf-8")
    table = "".join(line for line in chapter.splitlines() if line.startswith("# | "))
    assert [name for name in run.updates if f"`{name}`" not in table] == []
