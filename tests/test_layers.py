import ast
import subprocess
import sys

import pytest

from fidelity_lab.runs.keys import LIBRARY, TRAINING_FOLDERS

LAYERS = [
    *("cli", "publishing", "page", "analysis", "reconcile", "sweeps", "experiment"),
    *("algorithms", "policy", "world", "rewards", "metrics"),
]


def layers_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("fidelity"):
            inside = node.module.split(".")[1:2] or [alias.name for alias in node.names]
            yield from (name for name in inside if name in LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    for path in (LIBRARY / layer).rglob("*.py"):
        assert set(layers_imported_by(path)) <= set(LAYERS[LAYERS.index(layer) :]), path


def test_training_imports_only_code_that_is_in_a_runs_key():
    paths = [path for folder in TRAINING_FOLDERS for path in (LIBRARY / folder).rglob("*.py")]
    outside = {p.name for p in paths if set(layers_imported_by(p)) - set(TRAINING_FOLDERS)}
    assert outside == {"run.py"}  # which needs `Trace` only to read a run back


def test_the_light_packages_do_not_import_torch():
    light = [*LAYERS, "publishing.build"]
    code = "".join(f"import fidelity.{name}\n" for name in light)
    code += "import sys; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
