"""`clozeguard check`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from clozeguard import Detector, InputError, MissingExtraError
from clozeguard.bundle import Bundle, load_calibration
from clozeguard.bundle.answers import Answers
from clozeguard.bundle.calibration import calibrations_in_force
from clozeguard.bundle.default import open_bundle
from clozeguard.bundle.private import located
from clozeguard.cli import options, say
from clozeguard.errors import needs_extra
from clozeguard.loading import open_classifier
from clozeguard.models import Wrapped, parted, rule_for
from clozeguard.models.answers import BUILT_IN_TEXTS, answers_of
from clozeguard.options import LoadOptions
from clozeguard.progress import with_progress
from clozeguard.runtime import Function, Hardware
from clozeguard_export.calibration.drift import Measure, measure_drift

CHANGED = 3
"""The exit status. 1 is an error or a check that could not be made, and 2 a wrong flag."""
_MARKS = {True: "CHANGED", False: "ok", None: "FAILED"}
_OR_SKIP = "To check only the traffic, pass --no-compare."


@options.with_flags(hardware=options.hardware_flags, function=options.function_flags)
def check(
    function: Function | None,
    hardware: Hardware,
    bundle: options.BundleOption = None,
    model: Annotated[
        str | None, Option(help="Where its model is now, if not where it was exported from.")
    ] = None,
    compare: Annotated[
        bool, Option(help="Without it, the model is not compared, and only --texts are checked.")
    ] = True,
    texts: Annotated[Path | None, Option(help="Recent traffic.")] = None,
    column: options.ColumnOption = "text",
    second_column: options.SecondColumnOption = None,
    file_format: options.FormatOption = None,
) -> None:
    """Say whether the model or the traffic has changed. The exit status is then 3."""
    is_for_function = bundle is not None and Bundle.open(bundle).manifest.victim.route == "function"
    opened = open_bundle(bundle, function if is_for_function else None)
    layout = (column, second_column), file_format, opened.manifest.victim.guarded_side
    traffic = options.read_inputs(texts, *layout) if texts else []
    if not (compare or traffic):
        raise InputError("With --no-compare there is nothing to check but --texts.")
    results = [_check_model(opened, hardware, function, model)] if compare else []
    if traffic:
        load = LoadOptions(opened.folder, hardware=hardware, function=opened.function)
        results += _check_traffic(load, traffic)
    for has_drifted, sentence in results:
        say(f"{_MARKS[has_drifted]:<8}{sentence}")
    outcomes = [each.has_drifted for each in results]
    raise Exit(CHANGED if True in outcomes else int(None in outcomes))


def _check_model(
    bundle: Bundle, hardware: Hardware, function: Function | None, model: str | None
) -> Measure:
    bundle.verify()
    spec = bundle.manifest.victim
    if bundle.function:
        stored = (fit.answers for fit in calibrations_in_force(bundle))
        if (before := next(filter(None, stored), None)) is None:
            raise InputError(
                f"{bundle.folder} has no stored answers to compare with. "
                "Run 'clozeguard calibrate' or 'clozeguard protect' once."
            )
    elif spec.original_answers:
        before = Answers(list(BUILT_IN_TEXTS), spec.original_answers)
    else:
        with open_classifier(bundle, hardware) as classifier:
            before = answers_of(classifier)
    if function:
        now = answers_of(Wrapped(function, spec), before.texts).probabilities
    elif model := model or _place_now(bundle):
        try:
            now = _answers_of_source(bundle, model, before.texts)
        except MissingExtraError as error:
            return Measure(None, f"The model was not compared: {error} {_OR_SKIP}")
    else:
        return Measure(None, f"The model was not found. Give --model or --function. {_OR_SKIP}")
    if changed := before.changed(now):
        count = f"{len(changed)} of {len(before.texts)}"
        cure = "Run 'clozeguard protect' again."
        return Measure(True, f"The model has changed: it answers {count} texts otherwise. {cure}")
    return Measure(False, f"The model gives the same answers to {len(before.texts)} texts.")


def _place_now(bundle: Bundle) -> str | None:
    path = Path((source := located(bundle).victim.source).name)
    return source.name if source.revision or (path.is_absolute() and path.exists()) else None


def _answers_of_source(bundle: Bundle, name: str, texts: Sequence[str]) -> list[list[float]]:
    with needs_extra("export"):
        from clozeguard_export.convert.routes.choice import route_for_name
        from clozeguard_export.convert.sources.heads import Choices

    spec = bundle.manifest.victim
    route = route_for_name(name, Choices(spec.head, None, spec.labels, None, spec.max_tokens, True))
    return [rule_for(spec).probabilities(route.logits(text)).tolist() for text in texts]


def _check_traffic(load: LoadOptions, texts: Sequence[str]) -> list[Measure]:
    if (fit := load_calibration(load.open(), load.settings)) is None:
        raise InputError(f"{load.bundle} gives no verdicts yet. Run 'clozeguard calibrate' first.")
    with Detector(load) as detector:
        if detector.threshold is None:
            return [Measure(None, "The traffic was not checked, since the function has changed.")]
        found = with_progress(detector.detect_stream(texts), len(texts), "Examining")
        examined = [(parted(text)[0], each) for text, each in zip(texts, found, strict=True)]
        return list(measure_drift(fit, detector._components.lessons, examined))
