"""`--block`, from calibrating to every place where a verdict is shown."""

import csv
import json
import shutil

import pytest
from msgspec.structs import replace

from clozeguard import Detector
from clozeguard.bundle import Bundle, load_calibration
from clozeguard.loading import load
from clozeguard.options import LoadOptions
from clozeguard.profiles import PROFILES
from clozeguard_export.cli.trade_offs import warnings
from clozeguard_export.exporter import export_bundle
from helpers import ORDINARY, benchmark, clozeguard, in_tags, write_jsonl
from serving import serving_here, wait_until
from tiny_models import save_balanced_victim


def stored(bundle):
    return load_calibration(Bundle.open(bundle), PROFILES["guard"])


def succeed(*arguments):
    done = clozeguard(*arguments)
    assert done.code == 0, done.err
    return done


@pytest.fixture(scope="module")
def blocker(blocking):
    return Detector.load(blocking, device="cpu", threshold=0)


@pytest.fixture(scope="module")
def evasions(blocker):
    """Blocked texts, each with a form in small capitals that gets through."""
    small = str.maketrans("aeio", "\u1d00\u1d07\u026a\u1d0f")
    pairs = [(text, text.translate(small)) for text in ORDINARY]
    labels = [[blocker.classify(text).label for text in pair] for pair in pairs]
    found = [pair for pair, (old, new) in zip(pairs, labels, strict=True) if old == "spam" != new]
    assert len(found) >= 20
    return found


@pytest.fixture
def traffic(blocking):
    return blocking.parent / "traffic.jsonl"


def test_traffic_alone_gives_a_guard_and_its_figures(own_bundle, traffic, evasions):
    done = succeed("calibrate", "--bundle", own_bundle, "--clean", traffic, "--block", "spam")
    fit = stored(own_bundle)
    assert (fit.format_version, fit.block, fit.false_alarm_rate) == (5, ["spam"], 0.01)
    assert fit.figures["clean_flagged"] <= 0.01
    assert f"{fit.figures['attacks_caught']:.1%} of {len(fit.evidence.attacks)}" in done.out
    assert f"would catch {fit.figures['caught_by_lower_threshold']:.1%}" in done.out
    with Detector.load(own_bundle, device="cpu") as detector:
        found = detector.detect_many(attack for _, attack in evasions)
        assert detector.block == ("spam",)
    assert sum(each.verdict == "adversarial" for each in found) > len(found) / 2
    assert all(each.queries.mlm for each in found if each.decided_by == "reading" and each.score)


@pytest.mark.parametrize(("caught", "warned"), [(0.35, True), (0.8, False)])
def test_it_warns_when_a_lower_threshold_does_about_as_well(blocking, caught, warned):
    fit = stored(blocking)
    figures = {"attacks_caught": caught, "caught_by_lower_threshold": 0.3}
    evidence = replace(fit.evidence, attacks=fit.evidence.clean)
    found = list(warnings(replace(fit, figures=figures, evidence=evidence)))
    assert ["little more than lowering" in each for each in found] == [True] * warned


def test_it_warns_when_the_traffic_has_nothing_to_disguise(own_bundle, blocker, tmp_path):
    rows = [{"text": text} for text in ORDINARY if blocker.classify(text).label != "spam"]
    clean = write_jsonl(tmp_path / "clean.jsonl", rows[:30])
    done = succeed("calibrate", "--bundle", own_bundle, "--clean", clean, "--block", "spam")
    assert "only 0 evasions could be tried" in done.err


def test_the_labels_and_words_stay_until_they_are_changed(blocking, tmp_path, batches):
    bundle = shutil.copytree(blocking, tmp_path / "bundle")
    succeed("calibrate", "--bundle", bundle, "--fpr", 0.1)
    assert (stored(bundle).block, batches) == (["spam"], [])
    clean = write_jsonl(tmp_path / "clean.jsonl", [{"text": text} for text in ORDINARY[:30]])
    (tmp_path / "words.txt").write_text("\ufeffVouchr\r\n\r\nAcme, fr33\r\n")
    again = ("calibrate", "--bundle", bundle, "--clean", clean, "--force")
    assert "goes on blocking: spam" in succeed(*again, "--words", tmp_path / "words.txt").err
    assert stored(bundle).words.listed == ["acme", "fr33", "vouchr"]
    succeed(*again, "--unblock")
    assert (stored(bundle).block, stored(bundle).words.listed) == ([], ["acme", "fr33", "vouchr"])


def test_classify_gives_the_label(blocker):
    for text in ORDINARY[:10]:
        answer, found = blocker.classify(text), blocker.detect(text)
        assert answer.labels == (answer.label,) == (found.label,)


def test_the_repair_is_shown_in_the_terminal_a_scan_and_the_service(
    blocking, blocker, evasions, tmp_path
):
    text = evasions[0][1]
    repair = blocker.detect(text).repaired_text
    assert blocker.classify(repair).label == "spam"
    detect = ("detect", "--bundle", blocking, "--threshold", 0)
    assert f"read as: {repair}" in " ".join(succeed(*detect, text).out.split())
    texts = write_jsonl(tmp_path / "in.jsonl", [{"text": text}, {"text": evasions[0][0]}])
    succeed(*detect, "-i", texts, "-o", tmp_path / "out.csv")
    rows = csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [row["repaired_text"] for row in rows] == [repair, ""]
    for withhold in (False, True):
        options = {"withhold_evidence": withhold}
        with serving_here(lambda: load(LoadOptions(blocking, threshold=0)), **options) as client:
            wait_until(lambda: client.get("/health").status_code == 200)
            reply = client.post("/detect", json={"inputs": text}).json()
            assert reply.get("repaired_text") == (None if withhold else repair)
            assert client.get("/info").json()["block"] == ["spam"]


def test_a_hidden_escape_reaches_no_terminal(blocking, blocker):
    texts = [f"{text} {in_tags(other)}&#27;[2J" for text in ORDINARY[:9] for other in ORDINARY[:9]]
    done = succeed("detect", "--bundle", blocking, "--threshold", 0, *texts)
    assert "read as" in done.out
    assert "\x1b" not in done.out


def test_evaluate_counts_only_what_gets_through(blocking, evasions, traffic, tmp_path):
    rows = [{"original": old, "adversarial": new} for old, new in evasions[:20]]
    backwards = {"original": evasions[0][1], "adversarial": evasions[0][0]}
    pairs = write_jsonl(tmp_path / "pairs.jsonl", [*rows, backwards])
    files = ("--pairs", pairs, "--clean", traffic, "-o", tmp_path / "report", "--timed=0")
    chosen = ("--detector=guard", "--detector=confidence", "--detector=gradmlmd")
    succeed("evaluate", "--bundle", blocking, "--block", "spam", *files, *chosen, "--limit=40")
    result = json.loads((tmp_path / "report/evaluation.json").read_text())
    assert (result["block"], result["pairs"]) == (["spam"], {"pairs": 20})
    assert "Read as:" in (tmp_path / "report/report.html").read_text()


@pytest.mark.slow
def test_the_benchmark_counts_what_the_detector_flags(blocking, evasions, traffic, tmp_path):
    rows = [{"original": old, "adversarial": new} for old, new in [*evasions, ("film", "film")]]
    files = (write_jsonl(tmp_path / "small.jsonl", rows), "--clean", traffic)
    output = tmp_path / "result.json"
    done = benchmark("evasions", *files, "--bundle", blocking, "-o", output)
    assert done.code == 0, done.err
    result = json.loads(output.read_text())
    found = Detector.load(blocking, device="cpu").detect_many(new for _, new in evasions)
    caught = sum(each.verdict == "adversarial" for each in found) / len(found)
    assert result["guard"]["caught"]["share"] == caught
    assert result["guard"]["repair_undoes_it"]["share"] == 1
    assert result["lower_threshold"]["false_alarms"]["share"] == pytest.approx(0.01, abs=0.004)


def test_an_attack_on_a_multi_label_head_leaves_no_blocked_label(tmp_path, mlm_folder):
    kind = {"problem_type": "multi_label_classification"}
    victim, bundle = save_balanced_victim(tmp_path / "victim", "distilbert", **kind), tmp_path / "b"
    export_bundle(bundle, victim, mlm_folder, "fp32")
    texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": text} for text in ORDINARY[:30]])
    block = ("--block", "spam", "--block", "abuse")
    output = tmp_path / "pairs.jsonl"
    succeed("attack", "--bundle", bundle, "--recipe=human", *block, "-i", texts, "-o", output)
    pairs = [json.loads(line) for line in output.read_text().splitlines()]
    assert pairs
    with Detector.load(bundle, device="cpu") as detector:
        for pair in pairs:
            assert {"spam", "abuse"} & set(detector.classify(pair["original"]).labels)
            assert not {"spam", "abuse"} & set(detector.classify(pair["adversarial"]).labels)


@pytest.mark.slow
def test_with_no_texts_the_installed_threshold_gives_verdicts_until_there_are_some(
    own_bundle, evasions, traffic
):
    installing = ("calibrate", "--bundle", own_bundle, "--block=spam", "--installed")
    succeed(*installing)
    guard = Detector.load(own_bundle)
    assert (guard.threshold, guard.false_alarm_rate, guard.block) == (0.5, None, ("spam",))
    assert "adversarial" in {each.verdict for each in guard.detect_many(dict(evasions).values())}
    succeed("calibrate", "--bundle", own_bundle, "--clean", traffic)
    assert "calibrated on your own texts" in clozeguard(*installing).err
