"""The measurements behind the published figures, and what they share."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clozeguard import Detection, Detector, InputError
from clozeguard.bundle import Bundle, write_record
from clozeguard.bundle.manifest import VictimSpec
from clozeguard.progress import with_progress
from clozeguard_export.measures import Pair
from clozeguard_export.results import check_result_file, result_header


def _new_or_a_result(path: Path) -> Path:
    check_result_file(path)
    return path


def _new(path: Path) -> Path:
    if path.exists():
        raise InputError(f"{path} exists. Delete it, or name another output.")
    return path


InputOption = Annotated[Path, Option("--input", "-i", help="A file of texts.")]
OutputOption = Annotated[Path, Option("--output", "-o", callback=_new_or_a_result)]
NewFileOption = Annotated[Path, Option("--output", "-o", callback=_new)]
BundleOption = Annotated[Path, Option()]
CountOption = Annotated[int, Option(min=1)]
PairsArgument = Annotated[list[Path], Argument(help="A file of pairs for each attack.")]
WrapOption = Annotated[
    list[str] | None, Option(help="Measure `wrap` round the classifier, with this language.")
]
ShowOption = Annotated[bool, Option(help="Print each text that it got wrong.")]
CleanOption = Annotated[Path, Option(help="Ordinary texts that fitted nothing.")]


class Judge:
    """Examines each text once, however often it is asked about."""

    def __init__(self, detector: Detector) -> None:
        self.detector, self.classify = detector, cache(detector.classify)
        self.seen: dict[str, Detection] = {}

    def __call__(self, texts: Iterable[str]) -> list[Detection]:
        texts = list(texts)
        new = [text for text in dict.fromkeys(texts) if text not in self.seen]
        found = with_progress(self.detector.detect_stream(new), len(new), "Detecting")
        self.seen.update(zip(new, found, strict=True))
        return [self.seen[text] for text in texts]

    def evades(self, original: str, attack: str) -> bool:
        """Also whether `original`, as a repair, undoes `attack`."""
        before, after = self.classify(original), self.classify(attack)
        if block := set(self.detector.block):
            return not block.isdisjoint(before.labels) and block.isdisjoint(after.labels)
        return before.label != after.label

    def successful(self, pairs: Sequence[Pair]) -> list[Pair]:
        return [pair for pair in with_progress(pairs, len(pairs), "Reading") if self.evades(*pair)]


def save(output: Path, bundle: Path, result: Mapping[str, object]) -> None:
    write_record(output, {**result_header(Bundle.open(bundle)), **result})


def wrapped(bundled: Detector, spec: VictimSpec, languages: list[str]) -> Detector:
    """`Detector.wrap` round a bundle's classifier."""

    def predict(texts: list[str]) -> list[dict[str, float]]:
        return [bundled.classify(text).probabilities for text in texts]

    return Detector.wrap(predict, spec.labels, bundled.block, head=spec.head, languages=languages)
