"""Writes a sample of every stored format with the installed clozeguard: `write_stored.py FOLDER`.

Run it with a release's code, into a folder of its own. It uses public names only. The models are
tiny and their weights are random.
"""

import json
import os
import random
import shutil
import string
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from tokenizers import pre_tokenizers

from clozeguard import Detector
from clozeguard.cli.main import main
from clozeguard_export.exporter import export_bundle, export_module

WORDS = """
the a film plot is was and but dull warm witty slow story ending lovely noisy cold soup
hotel staff free prize call today never very quite with without music
""".split()  # noqa: SIM905
TEXTS = [" ".join(random.Random(seed).sample(WORDS, 3 + seed % 4)) for seed in range(120)]
AWKWARD = ["", "The Film, was  DULL!", "l o v e l y film", "w\u0430rm s\u043eup", "film " * 40]
LABELS = {0: "ham", 1: "spam", 2: "abuse"}
BUNDLES = {
    "fp32": [("guard", 3), ("gradmlmd", 3), ("mlmd", 3), ("gradmlmd", 2), ("gradmlmd", 1)],
    "int8": [("guard", 3), ("gradmlmd", 3)],
    "traced": [("guard", 3), ("gradmlmd", 3)],
    "onnx": [("guard", 3), ("gradmlmd", 3)],
}
SCORERS = {2: ["--classifier", "mlp"], 1: ["--classifier", "xgboost-sorted"]}


def clozeguard(*arguments):
    subprocess.run([sys.executable, "-m", "clozeguard", *map(str, arguments)], check=True)


def word_pieces():
    letters = string.ascii_lowercase
    pieces = sorted({*WORDS, *letters, *(f"##{letter}" for letter in letters)})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces]
    return transformers.BertTokenizer(vocab={token: id_ for id_, token in enumerate(tokens)})


def byte_pairs():
    merges = {("Ġ" + word[:end], word[end]): None for word in WORDS for end in range(len(word))}
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *alphabet, *map("".join, merges), "<mask>"]
    vocabulary = {token: id_ for id_, token in enumerate(tokens)}
    return transformers.RobertaTokenizer(vocab=vocabulary, merges=list(merges))


def save(folder, auto_class, family, tokenizer, **settings):
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(tokenizer),
        hidden_size=8,
        intermediate_size=32,
        num_attention_heads=2,
        max_position_embeddings=32,
        initializer_range=0.4,
        **settings,
    )
    torch.manual_seed(0)
    model = auto_class.from_config(config).eval()
    if "id2label" in settings:
        # Centred, so that the label changes with the words.
        logits = model(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits
        getattr(model.classifier, "out_proj", model.classifier).bias.data -= logits.mean(0)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model


class MeanOfWords(torch.nn.Module):
    def __init__(self, words):
        super().__init__()
        self.embedding, self.output = torch.nn.Embedding(words, 8), torch.nn.Linear(8, 2, False)

    def forward(self, ids):
        return self.output(self.embedding(ids).tanh().mean(1))


def write_bundles(models):
    classifiers = transformers.AutoModelForSequenceClassification
    mlm = models / "mlm"
    save(mlm, transformers.AutoModelForMaskedLM, "bert", word_pieces(), num_hidden_layers=1)
    shutil.copytree(mlm, "mlm")
    save(models / "bert", classifiers, "bert", word_pieces(), num_hidden_layers=2, id2label=LABELS)
    for precision in ("fp32", "int8"):
        export_bundle(precision, models / "bert", mlm, precision)

    module, names = MeanOfWords(len(word_pieces())), ["rude", "spam"]
    head = {"head": "sigmoid", "thresholds": {"spam": 0.55}}
    export_module("traced", module, word_pieces(), names, mlm=mlm, precision="fp32", **head)

    folder = models / "roberta"
    model = save(folder, classifiers, "roberta", byte_pairs(), num_hidden_layers=1, id2label=LABELS)
    inputs = {name: torch.full((2, 5), 1) for name in ("input_ids", "attention_mask")}
    axes = {name: {0: "rows", 1: "tokens"} for name in inputs}
    path = folder / "model.onnx"
    torch.onnx.export(model, kwargs=inputs, f=path, output_names=["logits"], dynamic_shapes=axes)
    export_bundle("onnx", path, mlm, "fp32")


def calibrate_and_detect(name, scratch):
    pairs = "pairs.jsonl" if name == "fp32" else scratch / f"{name}.jsonl"
    clozeguard("attack", "--bundle", name, "--recipe", "deepwordbug", "-i", "fit.txt", "-o", pairs)
    attacks = [json.loads(line)["adversarial"] for line in Path(pairs).read_text().splitlines()]
    texts = [*TEXTS[:4], *attacks[:6], *AWKWARD]
    for profile, k in BUNDLES[name]:
        fitting = ["--pairs", pairs] if name in ("fp32", "int8") else []
        settings = ["--profile", profile, "-k", k, *SCORERS.get(k, []), *fitting]
        clozeguard("calibrate", "--bundle", name, *settings, "--clean", "clean.txt", "--fpr", 0.3)
        found = Detector.load(name, profile, k=k).detect_many(texts)
        for text, each in zip(texts, found, strict=True):
            yield {
                "load": [name, profile, k],
                "text": text,
                "label": each.label,
                "verdict": each.verdict,
                "score": each.score,
                "decided_by": each.decided_by,
                "queries": each.to_dict()["queries"],
            }


def scan_a_part(output):
    whole = Detector.detect_stream

    def stopped(detector, texts):
        for count, found in enumerate(whole(detector, texts)):
            if count == 3:
                raise SystemExit
            # Progress is saved once a second.
            time.sleep(1.1)
            yield found

    Detector.detect_stream = stopped
    sys.argv = ["clozeguard", "detect", "--bundle", "fp32", "-i", "scan.txt", "-o", output]
    with suppress(SystemExit):
        main()
    Detector.detect_stream = whole


def write_all(scratch):
    for name, texts in (("fit", TEXTS[:45]), ("clean", TEXTS[80:]), ("scan", TEXTS[45:53])):
        Path(f"{name}.txt").write_text("".join(f"{text}\n" for text in texts))
    write_bundles(scratch)
    rows = [row for name in BUNDLES for row in calibrate_and_detect(name, scratch)]
    Path("detections.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for suffix in ("jsonl", "csv"):
        scan_a_part(f"stopped.{suffix}")
        clozeguard("detect", "--bundle", "fp32", "-i", "scan.txt", "-o", f"whole.{suffix}")
    files = ("--pairs", "pairs.jsonl", "--clean", "clean.txt", "-o", "evaluation")
    clozeguard("evaluate", "--bundle", "fp32", *files, "--limit=20", "--max-k=3", "--timed=0")
    clozeguard("finetune", "-i", "fit.txt", "--mlm", scratch / "mlm", "-o", scratch / "tuned")
    shutil.copy(scratch / "tuned/finetune.json", ".")
    for path in [*Path().glob(".*.lock"), Path("evaluation/report.html")]:
        path.unlink()


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    with TemporaryDirectory() as folder:
        write_all(Path(folder))
