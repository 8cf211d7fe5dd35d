"""Takes the calibrator through as much work as there is time for."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle

from msgspec.structs import replace

from clozeguard import InputError
from clozeguard.bundle import Calibration, Evidence, Parameters
from clozeguard.bundle.parameters import installed_repair_score, installed_search
from clozeguard.deadline import DeadlineExceededError
from clozeguard.guard.case import Method
from clozeguard.guard.driver import examine_texts
from clozeguard.progress import report, with_time_limit
from clozeguard.text.vocabulary import OwnWords
from clozeguard.text.word_lists import ENGLISH
from clozeguard_export.attacks import Result
from clozeguard_export.attacks.kinds import DISGUISES, FAR, SYNONYMS, TYPOS, AttackKind, Attacks
from clozeguard_export.calibration.calibrator import Calibrator
from clozeguard_export.calibration.evidence import FEWEST_ATTACKED_TEXTS, has_enough_pairs
from clozeguard_export.calibration.swap_fitting import before_fitting, fit_guard, for_the_probe
from clozeguard_export.calibration.thresholds import catch_when_fitted, for_rate
from clozeguard_export.measures import Pair
from clozeguard_export.protect.checkpoint import Checkpoint
from clozeguard_export.protect.clock import Clock
from clozeguard_export.protect.task import Task

# Each is a share of the time that is left when its step begins.
_WEIGHING, _READING, _ATTACKING, _FITTING, _THRESHOLD = 0.18, 0.3, 0.24, 0.4, 0.3
# With no search to fit, the other steps get its time.
_WITHOUT_SEARCH = 1.8
# With a block, fewer attacks succeed and each teaches less, so the final check needs the time more.
_SHARE_WITH_BLOCK = 0.7
# The probe learns most from synonyms, and the plain reading needs no examples.
_MIX = (SYNONYMS, TYPOS, SYNONYMS, FAR, SYNONYMS, DISGUISES)
_ENOUGH_ATTACKS, _ENOUGH_TEXTS, _FEWEST_TEXTS, _TIMED_TEXTS = 1500, 20_000, 100, 24
_REGRESSION_SECONDS = 0.003
# A later `calibrate --fpr` examines texts as deeply as it should up to this many times the rate.
_ROOM_TO_LOOSEN = 3


class _NoSwapsError(Exception):
    """Why the guard will only read disguises."""


@dataclass
class Pacer:
    task: Task
    calibrator: Calibrator
    attacks: Attacks
    clock: Clock
    checkpoint: Checkpoint

    def calibrate(self) -> tuple[Calibration, str]:
        """With the reason, if it does not look for swapped words."""
        calibrator, state, reason = self.calibrator, self.checkpoint.state, ""
        words = OwnWords(
            list(self.task.words or ()) or self.task.earlier_words,
            [],
            [],
            state.near_blocked or [],
            state.weighed_to,
        )
        calibrator.parameters = Parameters(
            block=self.task.block,
            words=words,
            repair_score=installed_repair_score(),
            languages=list(self.task.languages),
        )
        calibrator.weigh_words(self.clock.share(_WEIGHING * self._stretch))
        words = calibrator.parameters.words or words
        state.near_blocked, state.weighed_to = words.near_blocked, words.weighed_to
        self.checkpoint.save()
        calibrator.split(
            self.task.traffic.calibrating, self.task.rate, most=self._texts_in(_READING)
        )
        disguises_only = calibrator.parameters
        try:
            self._add_swap_search()
        except _NoSwapsError as error:
            calibrator.parameters = disguises_only
            calibrator.evidence = Evidence()
            reason = str(error)
        return calibrator.finish(self.task.rate, self._texts_in(_THRESHOLD)), reason

    @property
    def _stretch(self) -> float:
        return 1 if self.calibrator.bundle.has_graph("mlm") else _WITHOUT_SEARCH

    def _add_swap_search(self) -> None:
        calibrator, rate = self.calibrator, self.task.rate
        if not calibrator.bundle.has_graph("mlm"):
            raise _NoSwapsError("that search takes a masked model, which --mlm adds")
        if ENGLISH not in self.task.languages:
            raise _NoSwapsError("that search knows only English")
        pairs, texts = self._afford(self._attack())
        report(f"Fitting on {texts} texts and {len(pairs)} attacks.")
        try:
            # Our quick attacks know only WordNet. The installed heads have met other synonyms.
            fit_guard(calibrator, pairs, most_texts=texts, prior=installed_search())
        except InputError as error:
            raise _NoSwapsError(
                "too few attacks got past the plain reading to learn from"
            ) from error
        searching, evidence = for_rate(calibrator.parameters, calibrator.evidence, rate)
        reading = replace(searching, swap_search=None)
        with_it, without = (catch_when_fitted(own, evidence, rate) for own in (searching, reading))
        if self.task.block and with_it <= without:
            raise _NoSwapsError("at this rate, that search caught no more than reading disguises")
        # With exits, several times as many texts can set the threshold.
        loosest = min(_ROOM_TO_LOOSEN * rate, 1)
        calibrator.parameters, _ = for_rate(calibrator.parameters, calibrator.evidence, loosest)

    def _attack(self) -> list[Pair]:
        until, pairs, passed_over = self.clock.share(self._for_search(_ATTACKING)), [], set()
        with suppress(DeadlineExceededError):
            for kind, text in with_time_limit(self._turns(), until, "Attacking"):
                if text in passed_over:
                    continue
                outcome = self.attacks.plain(kind, text, until)
                if outcome.result in (Result.NOT_BLOCKED, Result.UNREADABLE):
                    passed_over.add(text)
                if outcome.adversarial:
                    pairs.append((text, outcome.adversarial))
                if len(pairs) == _ENOUGH_ATTACKS:
                    break
        return list(dict.fromkeys(pairs))

    def _turns(self) -> Iterator[tuple[AttackKind, str]]:
        """Each text once, and then again with the next kind."""
        every = [*self.task.traffic.to_attack, *self.calibrator.fit_texts]
        texts = list(filter(self.attacks.has_synonyms, every))
        for turn in range(len(_MIX)):
            yield from zip(cycle(_MIX[turn:] + _MIX[:turn]), texts)

    def _afford(self, pairs: list[Pair]) -> tuple[list[Pair], int]:
        """The first texts with their attacks, so that they stay a fair sample."""
        _check_enough(pairs)
        start, texts = before_fitting(self.calibrator), self.calibrator.fit_texts
        labelling = self._seconds_a_text(start, for_the_probe) + _REGRESSION_SECONDS
        examining, seconds = (
            self._seconds_a_text(start),
            self.clock.left * self._for_search(_FITTING),
        )
        attacks_on = Counter(original for original, _ in pairs)

        def cost_of(text: str) -> float:
            """Every other one is examined again with typos."""
            return (1 + attacks_on[text]) * labelling + (1.5 + attacks_on[text]) * examining

        count, cost = 0, sum(map(cost_of, attacks_on.keys() - texts))
        while count < len(texts) and (count < _FEWEST_TEXTS or cost < seconds):
            cost += cost_of(texts[count])
            count += 1
        if cost > self.clock.left * (1 - _THRESHOLD):
            raise _NoSwapsError("there was no time to fit that search. Raise --minutes")
        dropped = set(texts[count:])
        _check_enough(pairs := [pair for pair in pairs if pair[0] not in dropped])
        return pairs, count

    def _for_search(self, share: float) -> float:
        return share * _SHARE_WITH_BLOCK if self.task.block else share

    def _texts_in(self, share: float) -> int:
        """How many the guard, as it stands, examines in this share of the time."""
        seconds = self._seconds_a_text(self.calibrator.parameters)
        return min(int(self.clock.left * share * self._stretch / seconds), _ENOUGH_TEXTS)

    def _seconds_a_text(self, parameters: Parameters, method: Method | None = None) -> float:
        texts = list(dict.fromkeys(self.task.traffic.calibrating))[-_TIMED_TEXTS:]
        with self.calibrator.open(parameters) as engine:
            started = time.monotonic()
            list(examine_texts(texts, engine.components, method))
            return (time.monotonic() - started) / len(texts)


def _check_enough(pairs: Sequence[Pair]) -> None:
    if not has_enough_pairs(pairs):
        raise _NoSwapsError(
            f"that search learns from attacks on {FEWEST_ATTACKED_TEXTS} texts or more, and there "
            f"were {len(dict(pairs))}. More texts, --attack-texts or more --minutes may give enough"
        )
