"""The ``fieldshift`` command. Each command imports what it needs, so that ``--help`` is quick."""

import atexit
import gc
import shlex
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fieldshift.errors import InputError

__all__ = ["app"]

app = typer.Typer(
    help="How far does an incomplete model shift my cosmological parameters?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Full = Annotated[
    bool,
    typer.Option("--full", help="Apply the config's `full` blocks: the papers' own sizes."),
]


@app.callback(invoke_without_command=True)
def main(version: Annotated[bool, typer.Option("--version", help="Show it.")] = False) -> None:
    if version:
        from importlib import metadata

        typer.echo(f"fieldshift {metadata.version('fieldshift')}")


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    options_metavar="[CONFIG] [OPTIONS] [SNAKEMAKE OPTIONS]",
)
def run(
    context: typer.Context,
    full: Full = False,
    study: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Run just this study. May be repeated.")
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the jobs to SLURM.")] = False,
    launcher: Annotated[
        str | None, typer.Option(help="What starts MPI ranks, such as 'srun --mpi=pmix'.")
    ] = None,
) -> None:
    """Run a config's studies, and make the report.

    With no config: the papers' tables, into ./results. Only what is new or changed is computed, on
    all cores. Any other option is Snakemake's, such as --cores 4, --dry-run or --forceall.
    """
    # This process holds modules and no large garbage, so collecting is only a delay.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    from fieldshift.campaign.launch import Launch
    from fieldshift.report import terminal

    with _plain_errors():
        launch = Launch(
            context.args, full=full, studies=study or (), slurm=slurm, launcher=launcher
        )
        if launch.overlooks_config:
            typer.echo(
                "These are the papers' tables. For yours: fieldshift run config.yaml", err=True
            )
        request = launch.request
        if not launch.options and request.is_finished:
            terminal.say("Nothing to be done.")
        else:
            with closing(terminal.Bars()) as bars:
                if not launch.call_snakemake(bars):
                    return
        terminal.show_answers(request.config.results, list(request.config.studies))


@app.command()
def plan(
    config: Annotated[Path | None, typer.Argument(help="Default: the papers' tables.")] = None,
    full: Full = False,
) -> None:
    """Estimate each study's grid, memory, jobs and time."""
    from fieldshift.campaign.config import load_config
    from fieldshift.campaign.machine import Machine
    from fieldshift.campaign.plan import plan_studies
    from fieldshift.report.plan import show_plan

    with _plain_errors():
        show_plan(plan_studies(load_config(config, full=full)), Machine.here())


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Write a commented config and example files that run as they stand."""
    from fieldshift.campaign.bundled import STARTER

    files = sorted(path for path in STARTER.glob("[!._]*") if path.is_file())
    with _plain_errors():
        if taken := [file.name for file in files if (folder / file.name).exists()]:
            raise InputError(f"{folder} already has {', '.join(taken)}. Name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copyfile(file, folder / file.name)
    typer.echo(f"Wrote {', '.join(file.name for file in files)}. Next:")
    typer.echo(f"  fieldshift run {shlex.quote(str(folder / 'config.yaml'))}")


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        typer.echo("Stopped. The same command carries on from the finished batches.", err=True)
        raise typer.Exit(130) from None
