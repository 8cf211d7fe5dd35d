"""The `clozeguard` command."""

from clozeguard.cli.terminal import console, say, warn
