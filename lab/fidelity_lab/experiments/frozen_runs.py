"""A reader's own frozen runs, grouped to be drawn in the published figures."""

from pathlib import Path

from fidelity.errors import UserError
from fidelity.settings import Settings
from fidelity_lab.console import printable
from fidelity_lab.experiments.design import WAREHOUSES
from fidelity_lab.runs.run import Run
from fidelity_lab.runs.sweeps import INDEX, read_sweep

Groups = dict[tuple[str, str], list[Run]]
REPEATS = {"seed", "start_seed", "device", "threads"}  # what may differ within one experiment


def why_unfit(run: Run) -> str:
    its = run.settings
    if run.status != "finished":
        return "it has not finished"
    if its.algorithm != "frozen":
        return f"its algorithm is {its.algorithm}, not frozen"
    if its.environment not in WAREHOUSES:
        return f"its task is {its.environment}, not one of {', '.join(WAREHOUSES)}"
    if its.schedule != "short":
        return f"its schedule is {its.schedule}, not short"
    usual = its.task.default_settings["reward"]
    return f"its reward is {its.reward}, not {usual}" if its.reward != usual else ""


def read_frozen_runs(folders: list[str], steps: int) -> tuple[Groups, list[str]]:
    """Runs by task and model, with notes on how they differ from ours and on any left out."""
    opened: dict[Path, Run] = {}
    repeats: dict[str, dict[int, Run]] = {}
    left_out = []
    for folder in folders:
        swept = (Path(folder).expanduser() / INDEX).is_file()
        opened |= {x.folder.resolve(): x for x in (read_sweep(folder) if swept else [Run(folder)])}
    for run in opened.values():
        experiment = run.settings.model_dump_json(exclude=REPEATS)
        twin = repeats.get(experiment, {}).get(run.settings.seed)
        if reason := why_unfit(run) or (twin and f"it repeats the seed of {twin.folder}"):
            left_out.append(f"{run.folder} is left out: {reason}.")
        else:
            repeats.setdefault(experiment, {})[run.settings.seed] = run
    if folders and not repeats:
        raise UserError(" ".join(["None of these runs can be drawn.", *left_out]))

    groups, notes = Groups(), []
    for by_seed in repeats.values():
        group = [by_seed[seed] for seed in sorted(by_seed)]
        task, model = group[0].settings.environment, printable(group[0].settings.model)
        model = model if len(model) <= 32 else f"…{model[-28:]}"  # its end tells it from another
        names = [model, *(f"{model} ({n + 2})" for n in range(len(groups)))]
        name = next(x for x in names if (task, x) not in groups)
        groups[task, name] = group
        ours = Settings(algorithm="frozen", environment=task, steps_per_configuration=steps)
        its, usual = group[0].settings.model_dump(exclude={*REPEATS, "model"}), ours.model_dump()
        unlike = ", ".join(f"{k}={value}" for k, value in its.items() if value != usual[k])
        unlike = unlike and f"; unlike ours, {unlike}"
        notes.append(f"{name} on {task}: {len(group)} seed{'s' * (len(group) > 1)}{unlike}.")
    return groups, notes + left_out
