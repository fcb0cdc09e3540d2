"""The commands that train."""

from pathlib import Path
from typing import Annotated

import typer

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.cli.options import Jobs, Pairs, ParameterFile, Scheduler, given_values
from fidelity_lab.console import printable, report


def train(
    out: Annotated[Path, typer.Option(help="The run folder: new or empty.")],
    pairs: Pairs = None,
    file: ParameterFile = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Finish the run that is in OUT, with its settings.")
    ] = False,
) -> None:
    """Train one policy. `fidelity list train` shows the parameters."""
    from fidelity.inputs import validate
    from fidelity.settings import Settings
    from fidelity_lab import runs
    from fidelity_lab.runs.model_api.chat import NoAnswer
    from fidelity_lab.runs.run import RUN_JSON

    values = given_values(file, pairs)
    if resume and (out / RUN_JSON).exists():
        values = runs.Run(out).settings.model_dump() | values
    elif resume and not values and not any(out.glob("*")):
        raise UserError(f"There is no run to resume in {out}. To start one, leave out --resume.")
    settings = validate(Settings, values)
    doing = f"Running {settings.model}" if settings.api_model else f"Training {settings.algorithm}"
    report(f"{doing} into {out}")
    try:
        run = runs.train(settings, out, resume)
    except KeyboardInterrupt:
        report("Interrupted. Run the same command with --resume to go on.")
        raise typer.Exit(130) from None
    except NoAnswer as error:
        if (out.expanduser() / RUN_JSON).exists():
            error.args = (f"{error} No answer is lost: add --resume to the command to go on.",)
        raise
    for label, start, stop in run.trace.occurrences:
        print(printable(f"{label}: mean reward {run.trace.rewards[start:stop].mean():.3f}"))
    print(f"The run is in {out}. `fidelity score {out}` gives its metrics.")


def sweep(
    grid: Annotated[Path, typer.Argument(help="A YAML file of settings; a list is an axis.")],
    out: Annotated[Path, typer.Option(help="The sweep's folder.")],
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Run a grid of settings and seeds, and write one table of metrics."""
    from fidelity_lab import runs

    done = runs.sweep(runs.read_grid(grid), out, jobs, scheduler)
    print(f"Runs: {done.made} new, {done.kept} already there, {len(done.failures)} failed.")
    print(f"The table is {out / 'metrics.csv'}")
    if done.failures:
        lines = "\n".join(f"  {run}: {why}" for run, why in done.failures.items())
        raise WorkFailed(f"These runs failed. The same command tries only them again.\n{lines}")
