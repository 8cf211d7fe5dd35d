"""Writes samples of what 7504b37 added to the stored formats: `write_stored_v2.py FOLDER`.

Run it with that release's code, and with `tests` on the path. It uses public names only. A made-up
word list and WordNet stand in for the installed ones, which are large and are not ours.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import transformers

from released.write_stored import LABELS, TEXTS, WORDS, clozeguard, save, word_pieces
from toy_filter import DISGUISED, PLAIN, traffic

MLM = Path(__file__).parent / "v1/mlm"
TRAFFIC = traffic(120)
PROTECT = ["protect", "toy_filter:predict", "--texts=traffic.txt", "--mlm=mlm", "--fpr=0.1"]
PROTECT += ["--labels=ham,spam", "--block=spam"]
SYNONYMS = ["prize award trophy", "free gratis", "money cash", "cheap inexpensive", "table desk"]


def shadow_the_word_data(folder):
    words = {*WORDS, *" ".join([*TRAFFIC, PLAIN, *SYNONYMS]).split()}
    listed = {"english": [[5.0, " ".join(sorted(words))]], "other_languages": "und"}
    synsets = "".join(
        f"{offset:08} 00 n {len(own.split()):02x} {own.replace(' ', ' 0 ')} 0 000 | a gloss\n"
        for offset, own in enumerate(SYNONYMS)
    )
    files = {
        "clozeguard_words/__init__.py": "",
        "clozeguard_words/words.json": json.dumps({"format_version": 1, "credit": "", **listed}),
        "wn-0.dist-info/METADATA": "Name: wn\nVersion: 0\n",
        "wn/data/wordnet-3.0/LICENSE": "Made up.",
    }
    for part in ("noun", "verb", "adj", "adv"):
        files[f"wn/data/wordnet-3.0/data.{part}"] = synsets * (part == "noun")
        files[f"wn/data/wordnet-3.0/{part}.exc"] = ""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    os.environ["PYTHONPATH"] += f"{os.pathsep}{folder}"


def write_detections(bundle, rows, *flags):
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    clozeguard("detect", "--bundle", bundle, *flags, "-i", "in.jsonl", "-o", "out.jsonl")
    kept = (*rows[0], "predicted_label", "verdict", "score", "decided_by", "repaired_text")
    found = map(json.loads, Path("out.jsonl").read_text().splitlines())
    lines = (json.dumps({name: row[name] for name in kept}) + "\n" for row in found)
    Path(f"{bundle}-detections.jsonl").write_text("".join(lines))
    for name in ("in.jsonl", "out.jsonl", "out.jsonl.progress"):
        Path(name).unlink()


def write_function():
    clozeguard(*PROTECT, "-o", "function")
    Path("function/report.html").unlink()
    swapped = [text.replace("prize", "trophy").replace("free", "fere") for text in TRAFFIC[:40]]
    rows = [{"text": text} for text in [DISGUISED, PLAIN, "p r i z e", *swapped]]
    write_detections("function", rows, "--function=toy_filter:predict")


def write_stopped(folder):
    """Killed while it checks the guard. Its bundle is the one in `function`."""
    progress = folder / "protect.progress"
    with subprocess.Popen([sys.executable, "-m", "clozeguard", *PROTECT, "-o", folder]) as running:
        while not (progress.exists() and json.loads(progress.read_text())["fitting"]):
            time.sleep(0.01)
        running.kill()
    Path("stopped").mkdir()
    for path in folder.glob("protect.*"):
        shutil.copy(path, "stopped")


def write_pairs(models):
    classifiers = transformers.AutoModelForSequenceClassification
    save(models, classifiers, "bert", word_pieces(), num_hidden_layers=1, id2label=LABELS)
    clozeguard("export", models, "--mlm=mlm", "--precision=fp32", "--side=second", "-o", "pairs")
    rows = [{"text": random.Random(text).choice(WORDS), "second": text} for text in TEXTS[:50]]
    Path("clean.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows[:30]))
    clean = ("--clean=clean.jsonl", "--second-column=second", "--fpr=0.3")
    clozeguard("calibrate", "--bundle=pairs", *clean)
    Path("clean.jsonl").unlink()
    write_detections("pairs", rows[30:], "--second-column=second")


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    Path("traffic.txt").write_text("".join(f"{text}\n" for text in TRAFFIC))
    Path("mlm").symlink_to(MLM)
    with TemporaryDirectory() as scratch:
        shadow_the_word_data(Path(scratch, "path"))
        write_function()
        write_stopped(Path(scratch, "stopped"))
        write_pairs(Path(scratch, "bert"))
    # A model is named by its absolute path, which no digest covers.
    for path in Path().glob("*/*.json"):
        named = path.read_text().replace(str(MLM), "mlm").replace(f"{scratch}/", "")
        path.write_text(named)
    for path in [Path("mlm"), *Path().glob(".*.lock")]:
        path.unlink()
