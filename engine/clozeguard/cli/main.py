"""Finds the subcommand, and turns our errors into one line."""

import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.metadata import version
from io import StringIO, TextIOWrapper

import typer

from clozeguard.cli.terminal import showing_logs, warn
from clozeguard.errors import ClozeguardError

_SUMMARY = (
    "Catch text that was disguised, or had words swapped, to get past a classifier. "
    "'clozeguard --version' prints the version."
)
# By name, since the engine does not import the packages above it.
_COMMANDS = {
    "protect": ("clozeguard_export", "Make, fit and check a guard for your classifier."),
    "detect": ("clozeguard", "Check texts from the arguments, a file or stdin."),
    "serve": ("clozeguard", "Serve the classifier and its verdicts over HTTP."),
    "feedback": ("clozeguard", "Teach a guard from moderators' corrections."),
    "match": ("clozeguard", "Find the threshold that flags as much as a hosted service did."),
    "check": ("clozeguard_export", "Say whether the model or the traffic has changed."),
    "doctor": ("clozeguard", "Describe and check the runtime and the hardware."),
    "export": ("clozeguard_export", "Turn a classifier and a masked model into a bundle."),
    "finetune": ("clozeguard_export", "Adapt the masked model to your own text."),
    "calibrate": ("clozeguard_export", "Fit the guard, and set a bundle's threshold."),
    "attack": ("clozeguard_bench", "Attack a bundle's classifier."),
    "evaluate": ("clozeguard_bench", "Compare detectors on attacks against a bundle."),
    "reproduce": ("clozeguard_bench", "Run the papers' experiments."),
    "bench": ("clozeguard_bench", "Time the engine beside PyTorch, or the stock int8 classifier."),
}


def main() -> None:
    if sys.argv[1:] == ["--version"]:
        print("clozeguard", version("clozeguard"))
        return
    commands = {
        name: (f"{package}.cli.{name}", summary) for name, (package, summary) in _COMMANDS.items()
    }
    run("clozeguard", _SUMMARY, commands)


def run(program: str, summary: str, commands: Mapping[str, tuple[str, str]]) -> None:
    """Each command has its module and its summary. Only the one that is called is imported."""
    called = next((word for word in sys.argv[1:] if not word.startswith("-")), None)
    app = typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        # A traceback with local variables would print users' text.
        pretty_exceptions_enable=False,
    )
    for name, (module, own_summary) in commands.items():
        if name == called:
            app.command(name)(getattr(import_module(module), name.replace("-", "_")))
        else:
            app.command(name, help=own_summary)(lambda: None)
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
