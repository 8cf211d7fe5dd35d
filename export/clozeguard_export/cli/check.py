"""`clozeguard check`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from clozeguard import Detector, InputError, MissingExtraError
from clozeguard.bundle import Bundle, load_calibration, open_bundle
from clozeguard.cli import options, say
from clozeguard.cli.functions import function_named
from clozeguard.engine import open_classifier
from clozeguard.errors import needs_extra
from clozeguard.load_options import LoadOptions
from clozeguard.models import Wrapped, parted, rule_for
from clozeguard.models.answers import answers_of, stored_answers
from clozeguard.progress import with_progress
from clozeguard.runtime import Function, Hardware
from clozeguard_export.drift import Measure, measure_drift

CHANGED = 3
"""The exit status. 1 is an error, and 2 a wrong flag."""


@options.with_flags(hardware=options.hardware_flags)
def check(
    hardware: Hardware,
    bundle: options.BundleOption = None,
    function: Annotated[
        str | None, Option(help="The classifier as you run it now: module:function, or a URL.")
    ] = None,
    model: Annotated[
        str | None, Option(help="Where its model is now, if not where it was exported from.")
    ] = None,
    texts: Annotated[Path | None, Option(help="Recent traffic.")] = None,
    column: options.ColumnOption = "text",
    second_column: options.SecondColumnOption = None,
    file_format: options.FormatOption = None,
) -> None:
    """Say whether the model or the traffic has changed. The exit status is then 3."""
    called = function_named(function)
    is_for_function = bundle is not None and Bundle.open(bundle).manifest.victim.route == "function"
    opened = open_bundle(bundle, called if is_for_function else None)
    layout = (column, second_column), file_format, opened.manifest.victim.guarded_side
    traffic = options.read_inputs(texts, *layout) if texts else []
    results = [_check_model(opened, hardware, called, model)]
    if traffic:
        load = LoadOptions(opened.folder, hardware=hardware, function=opened.function)
        results += _check_traffic(load, traffic)
    for has_drifted, sentence in results:
        say(f"{'CHANGED' if has_drifted else 'ok':<8}{sentence}")
    raise Exit(CHANGED if any(each.has_drifted for each in results) else 0)


def _check_model(
    bundle: Bundle, hardware: Hardware, function: Function | None, model: str | None
) -> Measure:
    bundle.verify()
    spec = bundle.manifest.victim
    if bundle.function:
        if (before := stored_answers(bundle)) is None:
            raise InputError(
                f"{bundle.folder} has no stored answers to compare with. "
                "Run 'clozeguard calibrate' or 'clozeguard protect' once."
            )
    else:
        with open_classifier(bundle, hardware) as classifier:
            before = answers_of(classifier)
    if function:
        now = answers_of(Wrapped(function, spec), before.texts).probabilities
    elif model or spec.source.revision or Path(spec.source.name).exists():
        try:
            now = _answers_of_source(bundle, model or spec.source.name, before.texts)
        except MissingExtraError as error:
            if model:
                raise
            return Measure(False, f"The bundle's own model is whole, but was not compared: {error}")
    else:
        return Measure(False, "The bundle's own model is whole. To compare it, give --model.")
    if changed := before.changed(now):
        count = f"{changed} of {len(before.texts)}"
        cure = "Run 'clozeguard protect' again."
        return Measure(True, f"The model has changed: it answers {count} texts otherwise. {cure}")
    return Measure(False, f"The model gives the same answers to {len(before.texts)} texts.")


def _answers_of_source(bundle: Bundle, name: str, texts: Sequence[str]) -> list[list[float]]:
    with needs_extra("export"):
        from clozeguard_export.routes.choice import route_for_name
        from clozeguard_export.sources.heads import Choices

    spec = bundle.manifest.victim
    route = route_for_name(name, Choices(spec.head, None, spec.labels, None, spec.max_tokens, True))
    return [rule_for(spec).probabilities(route.expect(text).logits).tolist() for text in texts]


def _check_traffic(load: LoadOptions, texts: Sequence[str]) -> list[Measure]:
    if (fit := load_calibration(load.open(), load.settings)) is None:
        raise InputError(f"{load.bundle} gives no verdicts yet. Run 'clozeguard calibrate' first.")
    with Detector(load) as detector:
        found = with_progress(detector.detect_stream(texts), len(texts), "Examining")
        examined = [(parted(text)[0], each) for text, each in zip(texts, found, strict=True)]
        return list(measure_drift(fit, detector._components.taught, examined))
