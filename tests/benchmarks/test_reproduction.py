import json

import pytest

from clozeguard import InputError
from clozeguard_bench.reproduction.corpora import read_corpus
from helpers import ORDINARY, clozeguard, write_jsonl


@pytest.mark.slow
def test_it_trains_attacks_evaluates_and_resumes(tmp_path, mlm_folder, resource_flags):
    rows = [{"text": text, "label": int(min(text.lower().split()) < "b")} for text in ORDINARY]
    write_jsonl(tmp_path / "dbpedia-train.jsonl", rows)
    write_jsonl(tmp_path / "dbpedia-test.jsonl", rows)
    command = (
        *("reproduce", "--data", tmp_path, "-o", tmp_path / "out", "--mlm", mlm_folder),
        *("--corpus", "dbpedia", "--victim", "cnn", "--recipe", "pwws", "--pairs", 20),
        *("--clean", 20, "--texts", 2, "--timed", 0, *resource_flags),
        *("--detector", "gradmlmd", "--detector", "guard", "--study", "grid"),
    )
    first = clozeguard(*command)
    assert first.code == 0, first.err
    path = tmp_path / "out/results/dbpedia-cnn.json"
    result = json.loads(path.read_text())
    assert result["pairs"] == {"pwws": 20}
    assert list(result["detectors"]) == ["gradmlmd", "guard"]
    assert str(tmp_path.parent) not in path.read_text()

    second = clozeguard(*command, "--study", "graybox")
    assert second.code == 0, second.err
    assert "Training" in first.err
    assert "Training" not in second.err
    assert json.loads(path.read_text()) == result
    curve = json.loads(path.with_name("graybox.json").read_text())["by_words"]
    assert curve[0]["bleu"] > curve[4]["bleu"]


def test_a_corpus_without_labels_names_the_format(tmp_path):
    write_jsonl(tmp_path / "mine-test.jsonl", [{"text": "hello"}])
    with pytest.raises(InputError, match="label"):
        read_corpus(tmp_path, "mine", "test")
