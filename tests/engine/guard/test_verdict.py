from dataclasses import replace

import pytest

from clozeguard import Step, Verdict
from clozeguard.guard.case import Outcome
from clozeguard.guard.driver import examine_texts
from clozeguard.guard.label import label


@pytest.mark.parametrize(
    ("score", "threshold", "verdict"),
    [
        (0.1, 0.1, Verdict.CLEAN),
        (0.11, 0.1, Verdict.ADVERSARIAL),
        (0.0, 0.0, Verdict.CLEAN),
        (0.0, None, Verdict.UNCHECKED),
    ],
)
def test_a_score_must_pass_the_threshold(detector, score, threshold, verdict):
    components = replace(detector._components, threshold=threshold)

    def method(case):
        yield from label(case)
        return Outcome(score, Step.REFILLS)

    [case] = examine_texts(["a film"], components, method)
    assert case.detection.verdict is verdict
