"""The library stands alone, and within each package imports point one way."""

import ast
import re
import subprocess
import sys
from pathlib import Path

from fidelity.tasks.registry import TASKS
from fidelity_lab.places import LIBRARY, WORKBENCH
from support import ROOT

LAYERS = [
    *("statistics", "metrics", "training", "algorithms", "policy"),
    *("settings", "tasks", "rewards", "inputs", "errors"),
]
# All that the library may import beyond itself. Nothing here locks, forks, plots or prints.
ALLOWED = {
    *("bisect", "collections", "contextlib", "dataclasses", "datetime", "difflib", "enum"),
    *("functools", "importlib", "inspect", "itertools", "json", "math", "operator", "pathlib"),
    *("random", "re", "statistics", "string", "sys", "threading", "time", "types", "typing"),
    "warnings",
    *("zlib", "gymnasium", "jinja2", "lazy_loader", "numpy", "pandas", "peft", "pydantic"),
    *("safetensors", "scipy", "tokenizers", "torch", "transformers", "yaml", "fidelity"),
}


def sources(path):
    return [path] if path.is_file() else list(path.rglob("*.py"))


def imported_by(path):
    """The dotted name of all that the files at a path import."""
    for node in (x for file in sources(path) for x in ast.walk(ast.parse(file.read_text()))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


def test_the_library_imports_no_machinery():
    assert {name.partition(".")[0] for name in imported_by(LIBRARY)} - ALLOWED == set()


def test_the_library_never_mentions_the_workbench():
    assert [x.name for x in sources(LIBRARY) if "fidelity_lab" in x.read_text()] == []


def test_the_layers_hold():
    linter = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(linter, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_nothing_outside_tasks_tests_for_a_tasks_name():
    named = re.compile(rf"""(==|!=| in) [\[({{]?["']({"|".join(TASKS)})["']""")
    files = [x for x in [*sources(LIBRARY), *sources(WORKBENCH)] if "tasks" not in x.parts]
    assert [x.name for x in files if named.search(x.read_text())] == []


def test_the_library_trains_a_policy_without_the_workbench():
    code = """
import sys
from fidelity.policy.imitation import lessons, supervised_policy, syllabus
from fidelity.settings import Settings
from fidelity.tasks import Lockstep
from fidelity.training import Learner, updates
settings = Settings(steps_per_configuration=3, copies=4, supervised_steps=2)
policy = supervised_policy(syllabus(settings), lessons(settings))
print([each.log["rows"] for each in updates(Learner(settings, policy), Lockstep(settings))])
print("fidelity_lab" in sys.modules)
"""
    said = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert said == "[12, 12, 12]\nFalse\n"


def test_the_light_packages_do_not_import_torch():
    light = [f"fidelity.{name}" for name in LAYERS]
    light += [f"fidelity_lab.{x}" for x in ("cli", "book.site.build", "book.page", "runs.sweeps")]
    code = "".join(f"import {name}\n" for name in light)
    code += "from fidelity_lab.traces import *\nimport sys; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
