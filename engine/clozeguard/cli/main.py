"""Finds the subcommand, and turns our errors into one line."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from io import TextIOWrapper

import typer

from clozeguard.cli.terminal import warn
from clozeguard.errors import ClozeguardError

# By name, since the engine does not import the packages above it. These modules are light:
# each imports its heavy dependencies only when it runs.
_COMMANDS = {
    "detect": "clozeguard.cli.detect",
    "serve": "clozeguard.cli.serve",
    "doctor": "clozeguard.cli.doctor",
    "export": "clozeguard_export.cli.export",
    "finetune": "clozeguard_export.cli.finetune",
    "calibrate": "clozeguard_export.cli.calibrate",
    "attack": "clozeguard_bench.attacks.cli",
    "evaluate": "clozeguard_bench.evaluation.cli",
    "reproduce": "clozeguard_bench.reproduction.cli",
    "bench": "clozeguard_bench.cli",
}


def main() -> None:
    commands = {name: getattr(import_module(module), name) for name, module in _COMMANDS.items()}
    run(commands, "clozeguard")


def run(commands: Mapping[str, Callable[..., None]], program: str) -> None:
    app = typer.Typer(
        help="Detect word-level adversarial attacks on a text classifier.",
        no_args_is_help=True,
        add_completion=False,
        # A traceback with local variables would print users' text.
        pretty_exceptions_enable=False,
    )
    for name, command in commands.items():
        app.command(name)(command)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name=program)
    except ClozeguardError as error:
        warn(f"Error: {error}")
        sys.exit(1)
