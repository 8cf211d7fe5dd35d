"""Writes samples of what eabd332 stores: `write_stored_v3.py FOLDER`.

Run it with that release's code, and with `tests` on the path. It uses public names only. Made-up
word lists and a made-up WordNet stand in for the installed ones, which are large and are not ours.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import transformers

from released.write_stored import AWKWARD, LABELS, TEXTS, clozeguard, save, word_pieces
from released.write_stored_v2 import MLM, PROTECT, shadow_the_word_data, write_stopped
from toy_filter import DISGUISED, HARMLESS, PLAIN, traffic

FUNCTION = "--function=toy_filter:predict"
TRAFFIC = [*traffic(200), *(f"{text} m0ney" for text in traffic(20)[1::2])]
GERMAN = "bitte bring den kleinen tisch vor dem essen nach hause und ruf deine schwester an geld"
FIRST_ROWS = """text,should,meant
the table at work is so fre3,allow,
bring your zorp home,block,bring your voucher home
call your green sister,block,call your cheap sister
"""
SECOND_ROWS = """text,should,meant
please call blargh,block,
call home,block,
bring the w1nner home,block,
"""
ASKED = [
    *(DISGUISED, PLAIN, HARMLESS, "p r i z e", "your sister is fre3", "a small zorp before dinner"),
    *("the green sister", "the green table", "please call blargh", "call home"),
    *("bring the w1nner home", "bitte bring den kleinen t1sch und ruf deine schwester an"),
]
MADE_UP_WORDFREQ = f"""
def available_languages(size="best"):
    return {{"de": None}}
def read_cBpack(path):
    return [[]] * 400 + [{GERMAN.split()}]
"""


def shadow_wordfreq(folder):
    shutil.copy(files("clozeguard_words") / "languages.json", folder / "clozeguard_words")
    (folder / "wordfreq").mkdir()
    (folder / "wordfreq/__init__.py").write_text(MADE_UP_WORDFREQ)
    (folder / "wordfreq/language_info.py").write_text(
        "def get_language_info(code):\n    return {'script': 'Latn'}"
    )


def complete_wordnet(folder):
    """The planted-word head learns from them. Attacks also ask for the order of a word's senses."""
    for part in ("noun", "verb", "adj", "adv"):
        (folder / f"wn/data/wordnet-3.0/index.{part}").touch()
    nouns = folder / "wn/data/wordnet-3.0/data.noun"
    examples = "".join(f'; "{text}"' for text in traffic(12))
    nouns.write_text(nouns.read_text().replace("a gloss", f"a gloss{examples}"))


def write_lines(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))


def write_detections(bundle, texts, *flags):
    command = [sys.executable, "-m", "clozeguard", "detect", "--json", "--bundle", bundle, *flags]
    found = subprocess.run([*command, *texts], check=True, capture_output=True).stdout.splitlines()
    rows = ({"text": text, **json.loads(row)} for text, row in zip(texts, found, strict=True))
    write_lines(f"{bundle}-detections.jsonl", map(json.dumps, rows))


def write_function():
    """With two languages, an earlier calibration, and two files of feedback."""
    clozeguard(*PROTECT, "-o", "function")
    languages = ("--language=en", "--language=de")
    again = ("calibrate", "--bundle=function", FUNCTION, "--clean=traffic.txt", "--fpr=0.1")
    clozeguard(*again, *languages)
    for rows in (FIRST_ROWS, SECOND_ROWS):
        Path("rows.csv").write_text(rows)
        clozeguard("feedback", "rows.csv", "--bundle=function", FUNCTION)
    Path("rows.csv").unlink()
    write_detections("function", ASKED, FUNCTION)


def write_model(models):
    """With a fitted search for swapped words."""
    classifiers = transformers.AutoModelForSequenceClassification
    save(models, classifiers, "bert", word_pieces(), num_hidden_layers=2, id2label=LABELS)
    clozeguard("export", models, "--mlm=mlm", "--precision=fp32", "-o", "model")
    given = (f"--{name}={MLM.parent / file}" for name, file in [
        ("pairs", "pairs.jsonl"), ("fit-clean", "fit.txt"), ("clean", "clean.txt")
    ])  # fmt: skip
    clozeguard("calibrate", "--bundle=model", *given, "--fpr=0.3")
    attacks = map(json.loads, (MLM.parent / "pairs.jsonl").read_text().splitlines()[:15])
    write_detections("model", [*TEXTS[100:], *(row["adversarial"] for row in attacks), *AWKWARD])


def write_scans(scratch):
    """Each is killed while the function hangs, after the posts that its second tries respell."""
    posts = [f"{text} prize" for text in traffic(40)[1::2]]
    texts = [*posts, *traffic(40)[1::2], "hang", *(text.replace("prize", "pze") for text in posts)]
    rows = (f"{text},sender {at % 20}" for at, text in enumerate(texts) if text != "hang")
    write_lines("scan.csv", ["text,user", *rows])
    (scratch / "slow.py").write_text(
        "import os, time, toy_filter\n"
        "def predict(texts):\n"
        "    time.sleep(os.environ.get('SLOW') and (99 if 'pze' in str(texts) else 1.1) or 0)\n"
        "    return toy_filter.predict(texts)\n"
    )
    scan = ("detect", "--bundle=function", "--function=slow:predict", "-i", "scan.csv")
    scan += ("--sender-column=user", "-o")
    for suffix in ("jsonl", "csv", "csv.gz"):
        clozeguard(*scan, f"whole.{suffix}")
        note = Path(f"stopped.{suffix}{'.partial' * suffix.endswith('gz')}.progress")
        command = [sys.executable, "-m", "clozeguard", *scan, f"stopped.{suffix}"]
        with subprocess.Popen(command, env=os.environ | {"SLOW": "1"}) as running:
            while not (
                note.exists() and sum(json.loads(note.read_text())["verdicts"].values()) > 9
            ):
                time.sleep(0.01)
            running.kill()


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    write_lines("traffic.txt", TRAFFIC)
    Path("mlm").symlink_to(MLM)
    with TemporaryDirectory() as scratch:
        shadow_the_word_data(Path(scratch, "path"))
        shadow_wordfreq(Path(scratch, "path"))
        complete_wordnet(Path(scratch, "path"))
        write_function()
        write_stopped(Path(scratch, "stopped"))
        write_model(Path(scratch, "bert"))
        write_scans(Path(scratch, "path"))
    # A model is named by its absolute path, which no digest covers.
    for path in Path().glob("*/*.json"):
        named = path.read_text().replace(str(MLM), "/srv/models/mlm")
        path.write_text(named.replace(scratch, "/srv/models"))
    for path in [Path("mlm"), *Path().glob(".*.lock")]:
        path.unlink()
