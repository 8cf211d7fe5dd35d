"""What a run has done so far, so that one that was killed goes on from there."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from clozeguard.bundle import read_record, write_record
from clozeguard.bundle.answers import Answers
from clozeguard.bundle.migrate import protect_progress
from clozeguard.bundle.private import JOURNAL, LAST_RUN, PROGRESS, private_folder
from clozeguard.errors import DamagedFileError
from clozeguard.progress import report
from clozeguard.text.fingerprints import digest
from clozeguard.text.word_lists import ENGLISH
from clozeguard_export.attacks import Outcome
from clozeguard_export.attacks.journal import Journal
from clozeguard_export.measures import Rate
from clozeguard_export.protect.clock import Clock
from clozeguard_export.protect.task import HELD_OUT_SHARE, Task

FORMAT_VERSION = 4


class State(msgspec.Struct):
    format_version: int
    model: str
    """Identifies all that the export depends on."""
    job: str
    """The same for the distinct texts and the settings."""
    split: str = ""
    """The same for which texts calibrate. Without it, `fitting` may be from held-out ones."""
    seconds: float = 0
    bundle: str | None = None
    """Its digest, once it is exported."""
    near_blocked: list[str] | None = None
    weighed_to: float | None = None
    fitting: dict[str, str | int] | None = None
    """How it was calibrated, once it is."""
    answers: Answers | None = None
    """Of a function, which may change under the same name."""
    int8_differs: Rate | None = None
    weighed_for: list[list[str]] | None = None
    """The blocked labels and the languages."""


class _Entry(msgspec.Struct):
    kind: str
    seconds: float
    outcome: Outcome


class Checkpoint:
    def __init__(self, task: Task, clock: Clock) -> None:
        folder = private_folder(task.folder)
        self._path, self._journal, self._clock = folder / PROGRESS, Journal(folder / JOURNAL), clock
        self._known: dict[tuple[str, str], Outcome] = {}
        self._finished = folder / LAST_RUN
        choices = {name: own for name, own in task.choices.items() if own or name != "edge"}
        model = digest(json.dumps([{"name": task.model, **choices}, _file_stamps(task.model)]))
        self._mlm_stamps = _file_stamps(task.choices["mlm"]) if task.choices["mlm"] else []
        rest, split = _identity(task), digest(json.dumps(task.traffic))
        self.state = State(FORMAT_VERSION, model, rest, split)
        self.state.weighed_for = [task.block, list(task.languages)]
        earlier = _state_in(self._path)
        if earlier and (earlier.model, earlier.job) == (model, rest):
            self.state, clock.spent_earlier = earlier, earlier.seconds
            self._read_journal()
            if earlier.split != split:
                # The export, the weighed words and the attacks serve any split.
                self.state = replace(
                    earlier, format_version=FORMAT_VERSION, split=split, fitting=None
                )
                clock.spent_earlier = 0
            report(f"Resuming after {max(earlier.seconds, clock.spent_earlier):.0f} s of work.")
        elif (earlier := earlier or self._last_run()) and earlier.model == model:
            kept = ["bundle", "int8_differs", "answers"]
            if earlier.weighed_for == self.state.weighed_for:
                kept += ["near_blocked", "weighed_to"]
            self.state = replace(self.state, **{name: getattr(earlier, name) for name in kept})

    def begin(self, bundle: str, answers: Answers | None) -> None:
        before, self.state.answers = self.state.answers, answers
        self.state.format_version = FORMAT_VERSION
        if self.state.bundle != bundle or (before and answers and before.differ_from(answers)):
            self.state = replace(self.state, bundle=bundle, near_blocked=None, fitting=None)
            self._known.clear()
        if not self._known:
            self._journal.clear()
        self.save()

    def save(self) -> None:
        self.state.seconds = self._clock.spent
        write_record(self._path, self.state)

    def outcome(self, kind: str, text: str, attack: Callable[[], Outcome]) -> Outcome:
        if (kind, text) not in self._known:
            self._known[kind, text] = found = attack()
            self._journal.add(_Entry(kind, self._clock.spent, found))
        return self._known[kind, text]

    def finish(self) -> None:
        """A later run on the same models takes the export, and the words that were weighed."""
        self._path.replace(self._finished)
        self._journal.clear()

    def _last_run(self) -> State | None:
        """Unless its masked model has been trained again since."""
        if (state := _state_in(self._finished)) is None:
            return None
        ended = self._finished.stat().st_mtime_ns
        return state if all(changed <= ended for _, changed in self._mlm_stamps) else None

    def _read_journal(self) -> None:
        for entry in self._journal.entries(_Entry):
            self._known[entry.kind, entry.outcome.original] = entry.outcome
            self._clock.spent_earlier = max(self._clock.spent_earlier, entry.seconds)


def _state_in(path: Path) -> State | None:
    with suppress(DamagedFileError):
        if path.exists():
            cure = "Delete it to start again."
            return read_record(path, State, FORMAT_VERSION, cure, protect_progress)
    return None


def _identity(task: Task) -> str:
    """Stored checkpoints are found by this, so it cannot change."""
    texts = sorted(set(task.texts), key=digest)
    cut = math.ceil(len(texts) * HELD_OUT_SHARE)
    languages = [] if list(task.languages) == [ENGLISH] else task.languages
    return digest(
        json.dumps(
            [[texts[cut:], texts[:cut]], task.block, task.rate, *languages, *(task.words or ())]
        )
    )


def _file_stamps(name: str) -> list[tuple[str, int]]:
    """A model that was trained again since must be exported again."""
    path = Path(name)
    files = sorted(filter(Path.is_file, [path, *path.glob("*")])) if path.exists() else []
    return [(file.name, file.stat().st_mtime_ns) for file in files]
