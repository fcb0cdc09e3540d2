import pytest

from fidelity.errors import UserError
from fidelity.inputs import read_yaml, validate
from fidelity.settings import Settings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", " \t\n"])
def test_yaml_is_read_as_people_save_it(tmp_path, encoding, ending):
    lines = ["# Größe", "seed: 010", "learning_rate: 1e-3", "reward: no", "replay_seed: null", ""]
    (tmp_path / "p.yaml").write_bytes(ending.join(lines).encode(encoding))
    settings = validate(Settings, read_yaml(tmp_path / "p.yaml"))
    assert settings.changed() == {"seed": 10, "learning_rate": 0.001, "reward": "no"}


def test_a_long_run_of_spaces_is_read(tmp_path):
    # Enough that a search which restarts at each space would take minutes.
    (tmp_path / "p.yaml").write_text("seed:" + " " * 100_000 + "x")
    assert read_yaml(tmp_path / "p.yaml") == {"seed": "x"}


BOMB = "a: &a [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 10)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed: 1\nseed: 2\n", "line 2.*given twice"),
        (b"seed: 1\ngae: [a\n", "line 3: not valid YAML"),
        (b"phases:\n\t- a\n", "line 2.*spaces in place of tabs"),
        ("seed: 1\ngae:\xa0a\nlam: 1".encode(), "non-breaking spaces"),
        (b"seed:1", "space after each colon"),
        (b"seed: 1\n# Gr\xf6\xdfe\n", "line 2: not UTF-8"),
        (b"seed: \x1b\n", "plain UTF-8 text"),
        (b"#" * 1_000_001, "over 1,000,000 bytes"),
        (BOMB.encode(), "more than 200,000 values"),
    ],
    ids=range(9),
)
def test_bad_yaml_is_refused_with_its_place(tmp_path, content, message):
    (tmp_path / "p.yaml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_yaml(tmp_path / "p.yaml")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"gama": "0.5"}, "Did you mean 'gamma'"),
        ({"gamma": "1.5"}, "gamma is '1.5', but it should be less than or equal to 1"),
        ({"gamma": "nan"}, "finite"),
        ({"gamma": "0,5"}, "should be a number"),
        ({"seed": "1.5"}, "a whole number"),
        ({"gae": "episodc"}, "'degenerate' or 'episodic'"),
        ({"algorithm": "ppo_ewk"}, "Did you mean 'ppo_ewc'"),
        ({"algorithm": "ppo_ewc", "lora_rank": "0"}, "no adapters"),
    ],
)
def test_bad_settings_name_the_cause(values, message):
    with pytest.raises(UserError, match=message):
        validate(Settings, values)
