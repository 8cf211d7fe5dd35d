"""Lists what a program can rely on. Run with a release's code, it prints that release's facts."""

import csv
import dataclasses
import enum
import inspect
import json
import shutil
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args, get_type_hints
from unittest.mock import patch

import typer

import clozeguard
from helpers import clozeguard as command
from helpers import run_module
from serving import serving

STORED = Path(__file__).parent / "v1"
COMMANDS = "protect detect serve doctor export finetune calibrate attack evaluate reproduce bench"
MODULES = """plot bounds catches quality greedy_attack service scaling families evasions probing
spam_filter"""
FUNCTIONS = ["clozeguard_export.exporter.export_bundle", "clozeguard_export.exporter.export_module"]


def python_names():
    for path in [*(f"clozeguard.{name}" for name in clozeguard.__all__), *FUNCTIONS]:
        module, _, name = path.rpartition(".")
        yield from _facts_of(path, getattr(import_module(module), name))
    with clozeguard.Detector.load(STORED / "fp32") as detector:
        yield from (f"clozeguard.Detector.{name}" for name in dir(detector) if name[0] != "_")
        yield from (f"stage_seconds has {stage}" for stage in detector.stage_seconds)


def _facts_of(path, thing):
    yield path
    if inspect.isroutine(thing) or dataclasses.is_dataclass(thing):
        yield from _signature(path, thing)
    if isinstance(thing, enum.EnumType):
        yield from (f"{path}.{member.name} is {member.value!r}" for member in thing)
    elif inspect.isclass(thing):
        bases = [base.__name__ for base in thing.__mro__[1:-1]]
        yield from (f"{path} is a {base}" for base in bases)
        for name in vars(thing):
            if name[0] != "_" or name in ("__enter__", "__exit__"):
                member = getattr(thing, name)
                is_method = inspect.isroutine(member)
                yield from _facts_of(f"{path}.{name}", member) if is_method else [f"{path}.{name}"]


def _signature(path, function):
    parameters = inspect.signature(function).parameters.values()
    yield f"{path} needs {[each.name for each in parameters if each.default is each.empty]}"
    for place, each in enumerate(parameters):
        yield f"{path} takes {each.name}"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{path} takes {each.name} at {place}"
        if isinstance(each.default, str | float | int | None):
            yield f"{path} takes {each.name}={each.default!r}"


def command_lines():
    for name in COMMANDS.split():
        yield from _flags(f"clozeguard {name}", _started("clozeguard", name).commands[name])
    for name in MODULES.split():
        program = _started(f"clozeguard_bench.{name}")
        for subcommand, each in getattr(program, "commands", {"": program}).items():
            yield from _flags(f"python -m clozeguard_bench.{name} {subcommand}".strip(), each)


def _started(module, *arguments):
    """The command that `python -m` would run."""
    apps = []
    with patch.object(typer.Typer, "__call__", lambda app, **_: apps.append(app)):
        run_module(module, *arguments)
    return typer.main.get_command(apps[0])


def _flags(path, program):
    yield f"{path} needs {sorted(each.opts[0] for each in program.params if each.required)}"
    hints = get_type_hints(program.callback) if program.callback else {}
    for each in program.params:
        for flag in [*each.opts, *each.secondary_opts]:
            yield f"{path} {flag}"
        flag, default = each.opts[0], getattr(each.default, "value", each.default)
        if default is not None:
            yield f"{path} {flag} is {default} by default"
        if each.multiple:
            yield f"{path} {flag} may be repeated"
        if each.envvar:
            names = [each.envvar] if isinstance(each.envvar, str) else each.envvar
            yield from (f"{path} {flag} is ${name}" for name in names)
        for choice in _choices(hints.get(each.name)):
            yield f"{path} {flag} may be {choice}"


def _choices(annotation):
    if isinstance(annotation, enum.EnumType):
        return [member.value for member in annotation]
    if isinstance(annotation, str):
        return [annotation]
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def routes():
    body = {"inputs": "a dull and noisy film"}
    with serving(STORED / "fp32", "--profile=gradmlmd") as server:
        client = server.client
        described = client.get("/openapi.json").json()
        for route, methods in described["paths"].items():
            for method, details in methods.items():
                name = f"{method.upper()} {route}"
                yield from (f"{name} may answer {status}" for status in details["responses"])
                reply = client.request(method, route, json=body if method == "post" else None)
                headers = (header for header in reply.headers if header.startswith("x-"))
                yield from (f"{name} has the header {header}" for header in headers)
                if "json" in reply.headers["content-type"]:
                    yield from fields_of(name, reply.json())
        for name, schema in described["components"]["schemas"].items():
            if name.endswith(("Request", "Parameters")):
                yield f"{name} needs {schema.get('required', [])}"
                yield from (f"{name} takes {field}" for field in schema["properties"])
        yield from fields_of("A refusal", client.post("/predict", json={}).json())
        yield f"GET /docs answers {client.get('/docs').status_code}"
        for line in client.get("/metrics").text.splitlines():
            series = line.split()[0]
            if series.startswith("clozeguard_") and "_bucket" not in series:
                # Which verdict these texts get is no promise.
                yield "metric " + (series.split("=")[0] if "verdict=" in series else series)


def output_fields():
    with TemporaryDirectory() as scratch:
        folder = shutil.copytree(STORED, Path(scratch, "stored"))

        def run(*arguments):
            done = command(*arguments, "--bundle", "fp32", cwd=folder)
            assert done.code == 0, done.err
            return done

        def first_row(name):
            return json.loads((folder / name).read_text().splitlines()[0])

        paper = ("detect", "--profile=gradmlmd", "-i", "scan.txt")
        yield from fields_of("detect --json", run(*paper, "--json").rows[0])
        run(*paper, "-o", "new.jsonl")
        yield from fields_of("A JSONL scan", first_row("new.jsonl"))
        run(*paper, "-o", "new.csv")
        header = next(csv.reader((folder / "new.csv").read_text().splitlines()))
        yield from (f"A CSV scan has {name} at {place}" for place, name in enumerate(header))
        run("attack", "--recipe=deepwordbug", "-i", "fit.txt", "--limit=5", "-o", "new-pairs.jsonl")
        yield from fields_of("attack", first_row("new-pairs.jsonl"))
        timed = run("bench", "-i", "scan.txt", "--limit=1", "--arm=fp32-guard", "--json")
        yield from fields_of("bench --json", timed.rows[0])
        files = ("--pairs", "pairs.jsonl", "--clean", "clean.txt", "-o", "evaluation")
        run("evaluate", *files, "--limit=20", "--max-k=3", "--timed=1")
        result = json.loads((folder / "evaluation/evaluation.json").read_text())
        yield from (f"evaluate has the detector {name}" for name in result["detectors"])
        result["detectors"] = list(result["detectors"].values())
        yield from fields_of("evaluation.json", result)


def fields_of(name, value, path=""):
    if isinstance(value, list):
        for each in value:
            yield from fields_of(name, each, f"{path}[]")
    elif isinstance(value, dict):
        for key, each in value.items():
            yield f"{name} has {path}.{key}"
            # These list what happens to be installed.
            if key != "versions":
                yield from fields_of(name, each, f"{path}.{key}")


def report_fields():
    with TemporaryDirectory() as scratch:
        given = ("--texts", STORED.parent / "v2/traffic.txt", "--mlm", STORED / "mlm", "--fpr=0.1")
        labels = ("--labels=ham,spam", "--block=spam")
        done = command("protect", "toy_filter:predict", *given, *labels, "-o", f"{scratch}/out")
        assert done.code == 0, done.err
        report = json.loads(Path(scratch, "out/report.json").read_text())
        yield from fields_of("report.json", report)


PARTS = (python_names, command_lines, routes, output_fields, report_fields)

if __name__ == "__main__":
    facts = {part.__name__: sorted(set(part())) for part in PARTS}
    print(json.dumps(facts, indent=0))
