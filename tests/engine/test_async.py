"""`adetect`, and the scores that a caller already has."""

import asyncio

import pytest

from clozeguard import Detector, InputError
from helpers import ORDINARY, recorded_batches
from serving import held_up
from toy_filter import DISGUISED, HARMLESS, LABELS, PLAIN, predict, traffic


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


def test_callers_share_batches_and_get_what_they_would_alone(guard):
    async def together():
        return await asyncio.gather(*map(guard.adetect, ORDINARY[:16]))

    with recorded_batches() as alone:
        expected = list(map(guard.detect, ORDINARY[:16]))
    with recorded_batches() as shared:
        assert asyncio.run(together()) == expected
    assert len(shared) < len(alone)
    assert all(each.elapsed_ms > 0 for each in expected)


def test_a_cancelled_call_asks_no_model_again(guard):
    text = next(text for text in ORDINARY if guard.detect(text).queries.mlm)

    async def cancel():
        with recorded_batches() as sent:
            with held_up() as arrived:
                task = asyncio.ensure_future(guard.adetect(text))
                await until(lambda: arrived)
                task.cancel()
                await asyncio.wait([task])
            await until(lambda: not any(lane.depth for lane in guard._lanes.both))
        return task.cancelled(), len(sent)

    assert asyncio.run(cancel()) == (True, 1)


def test_an_async_classifier_runs_on_its_callers_loop():
    loops = set()

    async def classify(texts):
        loops.add(asyncio.get_running_loop())
        return predict(texts)

    async def check():
        found = await asyncio.gather(*map(guard.adetect, [DISGUISED, PLAIN, HARMLESS]))
        assert [each.action for each in found] == ["review", "block", "allow"]
        assert loops == {asyncio.get_running_loop()}

    with Detector.wrap(classify, LABELS, ["spam"]) as guard:
        for _ in range(2):
            loops.clear()
            asyncio.run(check())


def test_given_scores_spare_an_ordinary_text_every_call_and_change_no_action():
    asked = []
    guard = Detector.wrap(lambda texts: asked.extend(texts) or predict(texts), LABELS, ["spam"])
    ordinary = [HARMLESS, *traffic(5)]
    found = guard.detect_many(ordinary, scores=predict(ordinary))
    assert asked == []
    assert [each.action for each in found] == [each.action for each in guard.detect_many(ordinary)]
    caught = guard.detect(DISGUISED, scores=dict(zip(LABELS, *predict([DISGUISED]), strict=True)))
    assert (caught.action, caught.repaired_text) == ("review", PLAIN)


def test_scores_from_another_model_accuse_nobody():
    guard = Detector.wrap(predict, LABELS, ["spam"])
    assert guard.detect(f"{PLAIN} and the m0ney", scores=[0.9, 0.1]).verdict != "adversarial"


@pytest.mark.parametrize("scores", [[0.5], [0.2, 0.2, 0.6], [2, -1], [float("nan"), 1], "high"])
def test_scores_that_are_not_the_classifiers_are_refused(scores):
    with pytest.raises(InputError, match="Cannot use these scores"):
        Detector.wrap(predict, [*LABELS, "abuse", "other"], ["spam"]).detect(PLAIN, scores=scores)
