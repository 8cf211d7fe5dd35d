"""Files as each format version wrote them. They must open for good, so never edit a sample."""

import csv
import json
import shutil
from collections import defaultdict
from pathlib import Path

import msgspec
import pytest

from clozeguard import Detector
from clozeguard.bundle import Bundle
from clozeguard.bundle.calibration import load_calibration
from clozeguard.bundle.parameters import installed_search
from clozeguard.profiles import PROFILES
from helpers import as_json, clozeguard, snapshot, write_jsonl

SAMPLES = Path(__file__).parent
# Another CPU adds in another order.
ROUNDING = 1e-4


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


DETECTIONS = defaultdict(list)
for row in read_jsonl(SAMPLES / "v1/detections.jsonl"):
    DETECTIONS[tuple(row.pop("load"))].append(row)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES / "v1", tmp_path / "v1"))


def succeed(*arguments):
    done = clozeguard(*arguments)
    assert done.code == 0, done.err
    return done


def with_its_rest_examined(found, stored):
    """Up to eabd332, what lay past the window was called clean unseen."""
    changed = ["queries"]
    if (stored["verdict"], found["reason"]) == ("clean", "truncated"):
        changed += ["verdict", "reason", "action", "explanation", "repaired_text", "original_label"]
    return {name: value for name, value in stored.items() if name not in changed}


def assert_holds(found, expected):
    """Every stored field, up to rounding. Further fields are allowed."""
    if isinstance(expected, dict):
        if "verdict" in expected and found.get("truncated") is True:
            expected = with_its_rest_examined(found, expected)
        for name, value in expected.items():
            assert_holds(found[name], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == pytest.approx(expected, abs=ROUNDING)


def replay(name, profile, k):
    rows = DETECTIONS[name, profile, k]
    with Detector.load(SAMPLES / "v1" / name, profile, "cpu", k=k) as detector:
        found = [{**as_json(detector.detect(row["text"])), "text": row["text"]} for row in rows]
    return found, rows


@pytest.mark.parametrize(
    "load", [load for load in DETECTIONS if load[0] != "int8" and load[1] != "guard"], ids=str
)
def test_a_bundle_and_its_calibration_give_the_stored_detections(load):
    assert_holds(*replay(*load))


def assert_is_mapped(found, stored):
    """An earlier guard's scores are gone. Its labels stay, and no text loses its verdict."""
    assert [row["label"] for row in found] == [row["label"] for row in stored]
    for now, before in zip(found, stored, strict=True):
        assert now["reason"] in (None, "truncated") or before["verdict"] == "unchecked"


@pytest.mark.parametrize("name", ["fp32", "int8", "onnx", "traced"])
def test_a_guard_in_format_1_is_mapped_and_says_so_once(name, caplog):
    before = snapshot(SAMPLES / "v1" / name)
    assert_is_mapped(*replay(name, "guard", 3))
    assert caplog.text.count("would catch more") == 1
    assert snapshot(SAMPLES / "v1" / name) == before


def test_an_int8_bundle_gives_the_stored_labels_and_verdicts():
    rows = list(zip(*replay("int8", "gradmlmd", 3), strict=True))
    assert all(found["label"] == row["label"] for found, row in rows)
    # Another kind of CPU may round one activation the other way, and so change a refill.
    differing = [
        row["text"]
        for found, row in rows
        if found["score"] != pytest.approx(row["score"], abs=0.02)
        or (found["verdict"] != row["verdict"] and found["reason"] != "truncated")
    ]
    assert len(differing) <= 1


@pytest.mark.usefixtures("stored")
def test_a_calibration_takes_another_rate_and_comes_back():
    before = Detector.load("fp32").threshold
    succeed("calibrate", "--bundle", "fp32", "--fpr", 0.1)
    assert Detector.load("fp32").threshold > before
    succeed("calibrate", "--bundle", "fp32", "--fpr", 0.3)
    assert Detector.load("fp32").threshold == before


@pytest.mark.usefixtures("stored")
def test_an_attack_goes_on_from_its_journal(batches):
    pairs, journal = read_jsonl("pairs.jsonl"), Path("pairs.jsonl.journal")
    attack = (
        "attack",
        "--bundle=fp32",
        "--recipe=deepwordbug",
        "-i",
        "fit.txt",
        "-o",
        "pairs.jsonl",
    )
    succeed(*attack)
    assert not batches
    assert_holds(read_jsonl("pairs.jsonl"), pairs)
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-9]))
    succeed(*attack)
    assert batches
    assert_holds(read_jsonl("pairs.jsonl"), pairs)


@pytest.mark.usefixtures("stored")
def test_an_evaluation_comes_again_from_its_evidence(batches):
    expected = json.loads(Path("evaluation/evaluation.json").read_text())
    # Today's guard asks other questions.
    del expected["detectors"]["guard"], expected["notes"]
    files = ("--pairs", "pairs.jsonl", "--clean", "clean.txt", "-o", "evaluation")
    chosen = (f"--detector={name}" for name in expected["detectors"])
    succeed("evaluate", "--bundle=fp32", *files, "--limit=20", "--max-k=3", "--timed=0", *chosen)
    assert not batches
    del expected["machine"], expected["versions"]
    for model in expected["models"].values():
        model["name"] = Path(model["name"]).name
    # Fitted afresh, so these move with the learners' libraries and the CPU.
    for name in list(expected["detectors"]):
        if name == "wdr" or "mlp" in name or "xgboost" in name:
            expected["detectors"][name] = {"queries": expected["detectors"][name]["queries"]}
    assert_holds(json.loads(Path("evaluation/evaluation.json").read_text()), expected)


def read_table(path):
    rows = list(csv.DictReader(Path(path).read_text().splitlines()))
    assert not any(None in row or None in row.values() for row in rows)
    return [row | {name: float(row[name]) for name in ("score", "confidence")} for row in rows]


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize(("suffix", "read"), [("jsonl", read_jsonl), ("csv", read_table)])
def test_a_stopped_scan_resumes(suffix, read):
    done = succeed("detect", "--bundle=fp32", "-i", "scan.txt", "-o", f"stopped.{suffix}")
    assert "Resuming after 3 of 8 rows" in done.err
    found, whole = read(f"stopped.{suffix}"), read(f"whole.{suffix}")
    assert_holds(found[:3], whole[:3])
    kept = ("predicted_label", "confidence")
    assert_holds(found, [{name: row[name] for name in kept} for row in whole])


@pytest.mark.usefixtures("stored")
def test_a_finished_fine_tuning_is_recognised():
    record = json.loads(Path("finetune.json").read_text())
    # It names its source by an absolute path.
    record["source"]["name"] = str(Path("mlm").resolve())
    Path("tuned").mkdir()
    Path("tuned/finetune.json").write_text(json.dumps(record))
    before = snapshot(Path("tuned"))
    done = succeed("finetune", "-i", "fit.txt", "--mlm", "mlm", "-o", "tuned")
    assert f"{record['loss_before']:.3f} before, {record['loss_after']:.3f} after" in done.out
    assert snapshot(Path("tuned")) == before


def test_the_default_models_manifest_and_calibrations_open():
    bundle = Bundle.open(SAMPLES / "v1-default-models")
    assert bundle.manifest.victim.labels == ["NEGATIVE", "POSITIVE"]
    assert load_calibration(bundle, PROFILES["gradmlmd"]).figures["clean_texts"] == 900
    found = load_calibration(bundle, PROFILES["guard"])
    assert (found.swap_search, found.false_alarm_rate, found.revision) == (
        installed_search(),
        0.05,
        1,
    )


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("name", ["inquiry", "blocking"])
def test_a_calibration_in_format_2_is_mapped_with_what_it_learnt(name):
    """Both were made for the bundle in format 1, which has no word list and no thesaurus."""
    [path] = Path("fp32/calibrations").glob("guard-*")
    stored = json.loads(Path(shutil.copy(SAMPLES / f"v2/{name}.json", path)).read_text())
    rows = read_jsonl(SAMPLES / f"v2/{name}-detections.jsonl")
    with Detector.load("fp32", device="cpu") as detector:
        assert_is_mapped([as_json(detector.detect(row["text"])) for row in rows], rows)
    fit = load_calibration(Bundle.open("fp32"), PROFILES["guard"])
    assert (fit.block, fit.words.traffic) == (stored["block"], stored["words"]["traffic"])
    if search := stored["inquiry"]:
        heads = [search["heads"][0], *search["heads"]]
        assert msgspec.to_builtins(fit.swap_search.heads) == heads


@pytest.mark.usefixtures("stored")
def test_a_bundle_with_no_thesaurus_is_fitted_again_on_typos_alone():
    texts = ("--pairs", "pairs.jsonl", "--fit-clean", "fit.txt", "--clean", "clean.txt")
    succeed("calibrate", "--bundle=fp32", *texts, "--fpr", 0.3)
    fit = load_calibration(Bundle.open("fp32"), PROFILES["guard"])
    assert fit.swap_search
    assert fit.figures["attacks_caught"] > fit.figures["clean_flagged"]


@pytest.fixture
def stored_v2(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES / "v2", tmp_path / "v2"))
    shutil.copytree(SAMPLES / "v1/mlm", "mlm")


@pytest.mark.usefixtures("stored_v2")
@pytest.mark.parametrize(
    ("name", "flag"),
    [("function", "--function=toy_filter:predict"), ("pairs", "--second-column=second")],
)
def test_a_manifest_in_format_2_gives_verdicts(name, flag):
    rows = read_jsonl(f"{name}-detections.jsonl")
    given = [{key: row[key] for key in ("text", "second") if key in row} for row in rows]
    write_jsonl(Path("in.jsonl"), given)
    succeed("detect", "--bundle", name, flag, "-i", "in.jsonl", "-o", "out.jsonl")
    found, rows = (
        [row | {"label": row["predicted_label"]} for row in own]
        for own in (read_jsonl("out.jsonl"), rows)
    )
    assert_is_mapped(found, rows)


@pytest.mark.usefixtures("stored_v2")
def test_a_stopped_protect_resumes_and_reports_every_stored_field():
    stored = json.loads(Path("function/report.json").read_text())
    shutil.copytree("stopped", "function", dirs_exist_ok=True)
    manifest = Path("function/manifest.json").read_bytes()
    given = ("--texts=traffic.txt", "--mlm=mlm", "--fpr=0.1", "--labels=ham,spam", "--block=spam")
    done = succeed("protect", "toy_filter:predict", *given, "-o", "function")
    assert "Resuming" in done.err
    assert Path("function/manifest.json").read_bytes() == manifest
    near_blocked = json.loads(Path("stopped/protect.progress").read_text())["weighty"]
    [calibration] = Path("function/calibrations").glob("*.json")
    assert json.loads(calibration.read_text())["words"]["near_blocked"] == near_blocked
    found = json.loads(Path("function/report.json").read_text())
    assert set(fields_of(stored)) <= set(fields_of(found))


def fields_of(value, path=""):
    if isinstance(value, list):
        for each in value:
            yield from fields_of(each, f"{path}[]")
    # Its `versions` list what happens to be installed.
    elif isinstance(value, dict) and path != ".versions":
        for key, each in value.items():
            yield f"{path}.{key}"
            yield from fields_of(each, f"{path}.{key}")
