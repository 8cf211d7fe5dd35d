"""Runs the code in the manual, and follows its links."""

import re
import shlex
import shutil
import threading
from collections import Counter
from pathlib import Path

import pytest

from clozeguard import Detector
from clozeguard.deadline import Deadline
from helpers import ORDINARY, clozeguard
from serving import serving

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]}
TEXTS = ORDINARY[:20]


def code_under(heading):
    return re.search(rf"## {heading}\n.*?```\w+\n(.*?)```", "\n".join(PAGES.values()), re.DOTALL)[1]


@pytest.fixture
def recipe(guarded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(guarded, "my-bundle")

    def run(heading):
        names = {}
        exec(code_under(heading), names)
        return names

    return run


@pytest.fixture
def decisions(guard):
    found = guard.detect_many(TEXTS)
    assert {each.verdict for each in found} == {"clean", "adversarial"}
    return [{"label": each.label, "action": each.action} for each in found]


def test_in_a_python_service(recipe, decisions, monkeypatch):
    # A busy machine must not run into the recipe's deadline.
    monkeypatch.setattr("clozeguard.detector.Deadline", lambda _: Deadline())
    moderate = recipe("In a Python service")["moderate"]
    assert list(map(moderate, TEXTS)) == decisions
    assert moderate("") == {"label": None, "action": "review"}


def test_as_a_sidecar(recipe, decisions):
    moderate = recipe("As a sidecar")["moderate"]
    with serving("my-bundle") as server:
        assert [moderate(text, server.url) for text in TEXTS] == decisions
    assert moderate(TEXTS[0], server.url) == {"label": None, "action": "review"}


def test_in_shadow_mode(recipe, guard):
    names = recipe("In shadow mode")
    shadowed, tally = names["shadowed"], names["tally"]
    for text, found in zip(TEXTS, guard.detect_many(TEXTS), strict=True):
        assert shadowed({text: found.label}.get, text) == found.label
    names["backlog"].join()
    assert +tally == Counter(found.verdict for found in guard.detect_many(TEXTS))

    free = threading.Event()
    names["detector"].detect = lambda text: free.wait() and guard.detect(text)
    assert [shadowed(str.upper, "a") for _ in range(110)] == ["A"] * 110
    free.set()
    names["backlog"].join()
    assert tally["skipped"] == 110 - tally["another label"] >= 9


def test_fitting_on_attacks(victim_folder, mlm_folder, tmp_path):
    (tmp_path / "other-texts.txt").write_text("\n".join(ORDINARY[:100]))
    (tmp_path / "ordinary-texts.txt").write_text("\n".join(ORDINARY[100:200]))
    tiny = shlex.join([str(victim_folder), "--mlm", str(mlm_folder)])
    for line in code_under("Fitting on attacks").splitlines():
        arguments = shlex.split(line.replace("my-org/my-classifier", tiny))[1:]
        done = clozeguard(*arguments, cwd=tmp_path)
        assert done.code == 0, done.err
    with Detector.load(tmp_path / "my-bundle-2") as detector:
        assert (detector.false_alarm_rate, detector.detect(TEXTS[0]).reason) == (0.05, None)


def test_every_link_leads_to_a_file_and_a_heading():
    for page, content in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", content):
            target = (page.parent / name).resolve() if name else page
            assert target.exists(), (page, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", PAGES[target.resolve()].lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in slugs, (page, name, anchor)
