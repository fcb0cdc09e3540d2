import json

import pytest

from fidelity.errors import UserError
from fidelity.metrics import Trace, score, score_earlier
from fidelity_lab import cli
from fidelity_lab.runs import train
from support import refused, tiny

TRACE = Trace([0.4, 0.6, 0.1, 0.2, 0.3, 0.46], list("AABBAA"))


@pytest.fixture
def path(tmp_path):
    TRACE.to_frame().to_csv(tmp_path / "trace.csv", index=False)
    return tmp_path / "trace.csv"


@pytest.fixture
def said(capsys):
    def run(*words):
        cli.app(["score", *map(str, words)], standalone_mode=False)
        return capsys.readouterr()

    return run


def test_json_has_the_hand_worked_values(path, said):
    data = json.loads(said(path, "--json", "--upper-bound", "1").out)
    assert data["per_regime"]["A"]["forgetting"] == pytest.approx(0.12)
    assert data["per_regime"]["A"]["performance_gap"] == pytest.approx(0.4)
    assert data["per_regime"]["B"]["forgetting"] is None
    assert data["settings"]["upper_bound"] == 1


def test_every_option_reaches_the_scores(path, said):
    protocol = {"anchor": "ceiling", "window": "post_shift", "upper_bound": -0.5, "alpha": 0.3}
    protocol |= {"epsilon": 0.7, "tail_fraction": 1, "gamma": 0.5, "zero_shot_window": 3}
    earlier = {"rolling_window": 2, "regain_fraction": 0.5}
    earlier |= {"variance_threshold": 0.1, "trailing_window": 3}
    options = protocol | earlier | {"legacy_window": "segment"}
    words = [x for name, value in options.items() for x in (f"--{name.replace('_', '-')}", value)]
    result = said(path, "--json", "--legacy", *words)
    legacy = score_earlier(TRACE, window="segment", **earlier).to_dict()
    assert json.loads(result.out) == score(TRACE, **protocol).to_dict() | {"legacy": legacy}
    assert "the ceiling anchor means nothing" in result.err


def test_bounds_can_differ_by_configuration(path, said):
    data = json.loads(said(path, "--json", "--upper-bound", "1", "--upper-bound", "B=0.5").out)
    gaps = [each["performance_gap"] for each in data["per_regime"].values()]
    assert gaps == pytest.approx([0.4, 0.3])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--upper-bound A=1 --upper-bound C=1", "Unknown configuration in the upper bound 'C'"),
        ("--upper-bound nan", "not a finite number"),
        ("--upper-bound 1 --upper-bound 2", "contradicts"),
        ("--anchor ceiling", "needs an upper bound"),
        ("--tail-fraction 2", "tail_fraction"),
        ("--legacy --rolling-window 1", "rolling_window"),
        ("--reward paper", "a trace file has none"),
        ("--decimal x", "decimal"),
        ("--encoding klingon", "Unknown encoding"),
    ],
)
def test_mistakes_are_named(path, said, words, message):
    with pytest.raises(UserError, match=message):
        said(path, *words.split())


def test_tables_show_censoring_and_both_families(path, said):
    out = said(path, "--anchor", "ceiling", "--upper-bound", "5", "--legacy").out
    assert "not in 2 steps" in out
    assert ["forgetting", "A", "0.12", "-0.12"] in [line.split() for line in out.splitlines()]
    assert "reconstructed" in out
    assert "rolling_window 5" in out


def test_rewards_that_are_never_positive_are_pointed_out(path, said):
    path.write_text("phase,gain\na,1\nb,-3\nb,-1\n")
    result = said(path, "--reward-column", "gain")
    assert "2 (never positive)" in result.out
    assert "Rewards never positive, in 'b'" in result.err


def test_labels_stay_text(path, said):
    path.write_text("task,r\n[red]x[/bold] :smile:,1\n\x1b[2Jy,1\n")
    out = said(path).out
    assert "[red]x[/bold] :smile:" in out
    assert "\\x1b[2Jy" in out
    assert "\x1b" not in out


def test_several_runs_get_intervals_and_count_the_censored(path, said):
    path.write_text("run,task,r\nx,a,1\nx,b,1\nx,b,1\ny,a,3\ny,b,0\ny,b,0\n")
    words = (path, "--anchor", "ceiling", "--upper-bound", "1")
    data = json.loads(said(*words, "--json").out)
    assert list(data["runs"]) == ["x", "y"]
    summary = {(row["metric"], row["place"]): row for row in data["summary"]}
    # Two runs at 1 and 3 have a standard error of 1, and Student's t is 12.706.
    assert summary["reward", "a"]["high"] == pytest.approx(2 + 12.706, abs=1e-3)
    assert summary["adaptation", "b"]["censored"] == 1
    assert "at least 1.5 (1 of 2 censored)" in said(*words).out


def test_a_run_folder_brings_its_bounds_and_can_be_scored_again(tmp_path, said):
    run = train(tiny(algorithm="oracle"), tmp_path / "run")
    own, paper = (json.loads(said(run.folder, "--json", *x).out) for x in ([], ["--reward=paper"]))
    assert own == score(run.trace, upper_bound=run.bounds()).to_dict()
    assert paper == score(run.rescored("paper"), upper_bound=run.bounds("paper")).to_dict()
    assert own["undiscounted_reward"] != paper["undiscounted_reward"]


def test_a_bad_file_exits_with_one_message(fidelity, path):
    path.write_text("task,r\na,\n")
    refused(fidelity("score", path), "line 2: the reward is missing")


def test_half_a_surrogate_pair_is_refused_plainly(tmp_path, said):
    path = tmp_path / "t.json"
    path.write_text(json.dumps([{"configuration": "a", "reward": "\ud800"}]))
    with pytest.raises(UserError, match=r"t\.json") as caught:
        said(path)
    assert str(caught.value).isprintable()


def test_a_log_is_filtered_and_labelled_and_its_times_say_rows(path, said):
    rows = "".join(f"{1024 * n},{reward},train\n" for n, reward in enumerate([1, 1, 0, 0, 3], 1))
    path.write_text(f"step,reward,kind\n{rows}5120,9,test\n")
    words = (path, "--shifts", "3000", "--labels", "A,B", "--where", "kind=train")
    (shift,) = json.loads(said(*words, "--json").out)["shifts"]
    assert (shift["to"], shift["adaptation_speed"]) == ("B", 3)
    assert (shift["adaptation_file_steps"], shift["recovery_file_steps"]) == (3072, None)
    shown = " ".join(said(*words).out.split())
    assert "Adaptation (rows) Adaptation (steps)" in shown
    assert "B 3 3072 not in 3 rows not in 3072 steps" in shown
    with pytest.raises(UserError, match="as in --shifts 1000,2000"):
        said(path)


def test_several_files_are_runs_or_the_stretches_of_one(tmp_path, said):
    files = [tmp_path / "warm.csv", tmp_path / "cold.csv"]
    for file, reward in zip(files, (12040, 12042), strict=True):
        file.write_text(f"task,reward\na,{reward}\n")
    assert json.loads(said(*files, "--label-by-file", "--json").out)["shifts"][0]["to"] == "cold"
    assert "12041 [12028.3, 12053.7]" in said(*files).out


@pytest.mark.parametrize(
    ("labels", "note"),
    [
        ("a b c", "Visits of one row."),
        ("a a b b a a b b a a", "A third visit, in 'a'."),
        ("a a b b a_revisit a_revisit", "A revisit with no origin, in 'a_revisit'."),
    ],
)
def test_labels_that_make_a_metric_mislead_are_pointed_out(path, said, labels, note):
    assert said(path).err == ""
    path.write_text("configuration,reward\n" + "".join(f"{x},1\n" for x in labels.split()))
    assert note in said(path).err


def test_a_label_that_reads_like_a_visit_is_kept_apart_from_it(path, said):
    path.write_text('task,r\nA,1\nB,1\nA,7\n"A, visit 2",9\n')
    shown = " ".join(said(path).out.split())
    assert "A, visit 2 (a revisit) 1 1 8 A, visit 2 1 1 9" in shown


def test_a_schedules_labels_are_kept_whole_and_keep_their_bounds(tmp_path, said):
    (tmp_path / "s.yaml").write_text('phases: [baseline, {label: " b ", origin: baseline}]')
    run = train(tiny(algorithm="oracle", schedule=str(tmp_path / "s.yaml")), tmp_path / "run")
    data = json.loads(said(run.folder, "--json").out)
    assert data["settings"]["upper_bound"] == run.bounds()
    assert list(data["per_regime"]) == ["baseline", " b "]
    assert data["per_regime"][" b "]["performance_gap"] is not None
