"""`protect` and `calibrate` on traffic that is not English."""

import json
import random
from unittest.mock import patch

import pytest

import toy_filter
from clozeguard import BundleError, Detector, InputError
from clozeguard.bundle import Bundle
from clozeguard.bundle.default import MULTILINGUAL_MLM
from clozeguard_export.exporter import export_bundle
from helpers import ORDINARY, clozeguard, private
from serving import ready

GERMAN = "bitte bring den kleinen grünen tisch vor dem essen nach hause und ruf deine schwester an"
SPANISH = "por favor trae la mesa verde antes de cenar y llama a tu hermana sobre el trabajo"


def traffic(words, count, trigger=None):
    chance = random.Random(0)
    texts = [chance.sample(words.split(), 8) for _ in range(count)]
    return [" ".join(own + [trigger] * bool(trigger and at % 2)) for at, own in enumerate(texts)]


def lists_in(folder):
    return sorted(name for name in Bundle.open(folder).manifest.resources if "words." in name)


@pytest.fixture
def texts(tmp_path):
    path = tmp_path / "texts.txt"
    path.write_text("\n".join(traffic(SPANISH, 120, "premio") + ["to nie jest dla mnie"] * 3))
    return path


def test_protect_finds_the_language_and_reports_on_it(texts, tmp_path, monkeypatch):
    monkeypatch.setattr(toy_filter, "TRIGGERS", ["premio"])
    given = ("--texts", texts, "--labels=ham,spam", "--block=spam", "--fpr=0.1", "--minutes=600")
    done = clozeguard("protect", "toy_filter:predict", *given, "-o", out := tmp_path / "bundle")
    assert (done.code, "It will read: es." in done.err) == (0, True), done.err
    assert lists_in(out) == ["words.es.json", "words.json"]
    assert Bundle.open(out).manifest.mlm is None
    report = json.loads((out / "report.json").read_text())
    assert report["languages"]["false_alarms"]["es"]["share"] == 0
    assert list(report["attacks"]) == ["Disguised words", "Typos", "All kinds"]
    assert report["attacks"]["Disguised words"]["caught"]["share"] > 0.8
    assert "Which languages does it read?" in private(out, "report.html").read_text()
    with patch("clozeguard.text.from_wordfreq.bands_of", side_effect=AssertionError):
        guard = Detector.wrap(toy_filter.predict, bundle=out, languages=["es"])
    assert guard.detect("trae el pr3mio a la mesa").repaired_text == "trae el premio a la mesa"
    with pytest.raises(InputError, match=r"reads \['es'\]"):
        Detector.wrap(toy_filter.predict, bundle=out, languages=["de"])


def test_calibrate_finds_languages_or_is_told_and_an_export_keeps_them(
    own_bundle, texts, victim_folder, mlm_folder
):
    calibrate = ("calibrate", "--bundle", own_bundle, "--clean", texts, "--fpr=0.1")
    assert "It reads: es." in clozeguard(*calibrate).err
    assert clozeguard(*calibrate, "--language=en", "--language=es").code == 0
    export_bundle(own_bundle, victim_folder, mlm_folder)
    with Detector.load(own_bundle) as detector:
        assert detector.languages == ("en", "es")
        steps = [each.ranked_by for each in detector.detect_many([ORDINARY[9], SPANISH])]
    # Swapped words are sought only in English.
    assert steps == ["probe", None]
    assert "was not set up for, most of them in es" in clozeguard(*calibrate, "--language=en").err
    (own_bundle / "words.es.json").write_text("{}")
    with pytest.raises(BundleError, match=r"words\.es\.json is damaged"):
        Detector.load(own_bundle)


def test_a_scan_and_the_metrics_count_unread_languages(guarded, tmp_path):
    rows = [
        (chinese := "今天天气很好我们去公园", "chinese"),
        *((text, "english") for text in ORDINARY[9:12]),
    ]
    source, out = tmp_path / "in.csv", tmp_path / "out.jsonl"
    source.write_text("text,language\n" + "".join(f"{text},{name}\n" for text, name in rows))
    done = clozeguard("detect", "--bundle", guarded, "-i", source, "-o", out)
    assert "does not read: 25.0% (zh 1)." in done.err
    first = json.loads(out.read_text().splitlines()[0])
    assert (first["language"], first["detected_language"]) == ("chinese", "zh")
    assert "cannot read" in clozeguard("detect", "--bundle", guarded, chinese).out
    with ready(guarded) as client:
        client.post("/detect", json={"inputs": [text for text, _ in rows]})
        metrics = client.get("/metrics").text
    assert "clozeguard_unread_language_share 0.25" in metrics
    assert 'clozeguard_languages_total{language="zh",read="false",verdict=' in metrics


def test_without_a_block_other_languages_get_the_multilingual_masked_model(texts, tmp_path):
    with patch(
        "clozeguard_export.protect.run.protect", side_effect=InputError("Far enough.")
    ) as run:
        clozeguard(
            "protect", "toy_filter:predict", "--texts", texts, "--fpr=0.1", "-o", tmp_path / "b"
        )
    assert run.call_args.args[0].choices["mlm"] == MULTILINGUAL_MLM
