import json

import pytest
import transformers

from clozeguard import Detector, ExportError
from clozeguard_export.exporter import export_bundle
from helpers import (
    ORDINARY,
    SENTENCES,
    WINDOW,
    clozeguard,
    detect_in_every_profile,
    private,
    write_jsonl,
)
from tiny_models import save_balanced_victim

LONG = " ".join(ORDINARY[:20])
PAIRS = [*zip(SENTENCES, SENTENCES[::-1], strict=True), (LONG, "a [SEP] film"), ("film", LONG)]
NLI = {0: "entailment", 1: "neutral", 2: "contradiction"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_balanced_victim(tmp_path_factory.mktemp("nli"), "bert", id2label=NLI)


@pytest.fixture(scope="module")
def original(model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(model)
    cut = {"truncation": True, "max_length": WINDOW, "return_tensors": "pt"}
    return lambda *pair: classifier(**tokenizer(*pair, **cut)).logits[0]


def test_it_asks_for_a_side(tmp_path, model, mlm_folder):
    with pytest.raises(ExportError, match="--side first, or --side second"):
        export_bundle(tmp_path / "out", model, mlm_folder)


@pytest.mark.parametrize(
    ("side", "fuse"),
    [("first", True), ("second", True), pytest.param("second", False, marks=pytest.mark.slow)],
)
def test_only_the_named_side_is_examined(tmp_path, model, mlm_folder, original, side, fuse):
    bundle = export_bundle(tmp_path / "out", model, mlm_folder, "fp32", side=side, fuse=fuse)
    assert bundle.manifest.format_version == 2
    at = int(side == "second")
    found = detect_in_every_profile(bundle.folder, PAIRS)["gradmlmd"]
    for pair, each in zip(PAIRS, found, strict=True):
        assert list(each.logits.values()) == pytest.approx(original(*pair).tolist(), abs=1e-4)
        assert each.truncated == (LONG in pair)
        assert all(pair[at][word.start : word.end] == word.word for word in each.keywords)
        for word in each.keywords if not each.truncated else []:
            for refill, label in zip(word.refills, word.refill_labels, strict=True):
                variant = list(pair)
                variant[at] = pair[at][: word.start] + refill + pair[at][word.end :]
                assert label == NLI[original(*variant).argmax().item()]
    with Detector.load(bundle.folder) as detector:
        assert detector.detect("one text").reason == "not_a_pair"
        assert detector.detect(("a", None)).reason == "invalid_text"
        assert detector.detect(["", "a"] if at == 0 else ["a", ""]).reason == "empty"


@pytest.mark.slow
def test_pairs_are_protected_and_scanned_from_two_columns(tmp_path, model, mlm_folder):
    pairs = list(zip(ORDINARY[:60], ORDINARY[60:], strict=False))
    rows = write_jsonl(tmp_path / "in.jsonl", [{"p": one, "h": other} for one, other in pairs])
    columns, out = ("--column", "p", "--second-column", "h"), tmp_path / "out"
    given = (model, "--mlm", mlm_folder, "--texts", rows, "--fpr", 0.1, "--side", "second")
    done = clozeguard("protect", *given, *columns, "-o", out)
    assert (done.code, "does not look for swapped" in done.out) == (0, False), done.err
    assert "\ufdd1" not in (page := private(out, "report.html").read_text())
    assert "The label then differed on 0.0% of these texts" in page
    cost = json.loads((out / "report.json").read_text())["cost"]
    assert cost["no_exact"]["label_differs"]["count"] == cost["texts"]
    scanned = clozeguard("detect", "--bundle", out, "-i", rows, *columns, "--json").rows
    expected = Detector.load(out).detect_many(pairs)
    assert [row["score"] for row in scanned] == [each.score for each in expected]
    assert {each.reason for each in expected} == {None}
    assert clozeguard("calibrate", "--bundle", out, "--clean", rows, *columns).code == 0
    assert (
        "takes pairs" in clozeguard("calibrate", "--bundle", out, "--clean", rows, *columns[:2]).err
    )
