"""Finds the subcommand, and turns our errors into one line."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.metadata import version
from io import StringIO, TextIOWrapper

import typer

from clozeguard.cli.terminal import showing_logs, warn
from clozeguard.errors import ClozeguardError

# By name, since the engine does not import the packages above it.
_COMMANDS = {
    "protect": ("clozeguard_export", "Make, fit and check a guard for your classifier."),
    "detect": ("clozeguard", "Check texts from the arguments, a file or stdin."),
    "serve": ("clozeguard", "Serve the classifier and its verdicts over HTTP."),
    "feedback": ("clozeguard", "Teach a guard from moderators' corrections."),
    "check": ("clozeguard_export", "Say whether the model or the traffic has changed."),
    "doctor": ("clozeguard", "Describe and check the runtime and the hardware."),
    "export": ("clozeguard_export", "Turn a classifier and a masked model into a bundle."),
    "finetune": ("clozeguard_export", "Adapt the masked model to your own text."),
    "calibrate": ("clozeguard_export", "Fit the guard, and set a bundle's threshold."),
    "attack": ("clozeguard_bench", "Attack a bundle's classifier."),
    "evaluate": ("clozeguard_bench", "Compare detectors on attacks against a bundle."),
    "reproduce": ("clozeguard_bench", "Run the papers' experiments."),
    "bench": ("clozeguard_bench", "Time the engine beside PyTorch."),
}


def main() -> None:
    """Only the subcommand that is called is loaded. The others are there to be listed."""
    if sys.argv[1:] == ["--version"]:
        print("clozeguard", version("clozeguard"))
        return
    called = next((word for word in sys.argv[1:] if not word.startswith("-")), None)
    commands: dict[str, Callable[..., None]] = {name: lambda: None for name in _COMMANDS}
    for name, (package, summary) in _COMMANDS.items():
        commands[name].__doc__ = summary
        if name == called:
            commands[name] = getattr(import_module(f"{package}.cli.{name}"), name)
    run(commands, "clozeguard")


def run(commands: Mapping[str, Callable[..., None]], program: str) -> None:
    app = typer.Typer(
        help="Catch text that was disguised, or had words swapped, to get past a classifier.",
        epilog="'clozeguard --version' prints the version.",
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
        with showing_logs():
            try:
                app(prog_name=program)
            finally:
                sys.stdout.flush()
    except ClozeguardError as error:
        warn(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        # Python would try to write the rest again as it exits, and complain.
        sys.stdout = StringIO()
        warn(f"Error: Cannot use {error.filename or 'the output'}: {error.strerror or error}.")
        sys.exit(1)
