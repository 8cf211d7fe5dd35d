"""The package as a deployer gets it: built, installed with [cpu] alone, away from the checkout."""

import sys
from pathlib import Path

import pytest

from helpers import ORDINARY, SENTENCES, clozeguard, run, write_jsonl

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parent.parent


def succeed(*command):
    done = run(*command)
    assert done.code == 0, done.out + done.err


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lean")
    succeed(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, CHECKOUT)
    [wheel] = folder.glob("*.whl")
    succeed(sys.executable, "-m", "venv", folder / "venv")
    pins = CHECKOUT / "constraints.txt"
    succeed(folder / "venv/bin/pip", "install", "--constraint", pins, f"{wheel}[cpu]")
    return folder / "venv"


@pytest.fixture
def installed(venv, tmp_path):
    cache = {"CLOZEGUARD_CACHE": str(tmp_path / "cache")}
    return lambda *arguments: run(venv / "bin/clozeguard", *arguments, cwd=tmp_path, env=cache)


def test_it_detects_without_pytorch(venv, installed, guarded, guard):
    assert not list(venv.glob("lib/*/site-packages/torch"))
    done = installed("detect", "--bundle", guarded, "--json", *SENTENCES)
    assert [(row["verdict"], row["score"]) for row in done.rows] == [
        (found.verdict, found.score) for found in guard.detect_many(SENTENCES)
    ]


def test_it_wraps_a_function_at_once(venv):
    program = (
        "from clozeguard import Detector;"
        "rows = lambda texts: [[0, 1] if 'prize' in text else [1, 0] for text in texts];"
        "print(Detector.wrap(rows, ['ham', 'spam'], ['spam']).detect('a pr1ze').repaired_text)"
    )
    assert run(venv / "bin/python", "-c", program, cwd=venv).out == "a prize\n"


def test_another_language_names_its_extra_unless_the_bundle_has_its_list(venv, own_bundle):
    program = "from clozeguard import Detector; Detector.wrap(print, [0, 1], languages=['de'])"
    assert "'languages' extra" in run(venv / "bin/python", "-c", program, cwd=venv).err
    clean = write_jsonl(own_bundle.parent / "clean.jsonl", [{"text": each} for each in ORDINARY])
    clozeguard("calibrate", "--bundle", own_bundle, "--clean", clean, "--language=de")
    done = run(venv / "bin/clozeguard", "detect", "--bundle", own_bundle, "--json", "das ist gut")
    assert (done.rows[0]["language"], done.rows[0]["unread_language"]) == ("de", False)


def test_it_calibrates_without_pytorch(installed, own_bundle, tmp_path):
    (tmp_path / "clean.txt").write_text("\n".join(SENTENCES))
    done = installed("calibrate", "--bundle", own_bundle, "--clean", "clean.txt", "--fpr", 0.25)
    assert (done.code, done.out.split()[0]) == (0, "Threshold")


def test_it_calibrates_for_blocking_without_pytorch(installed, own_bundle, tmp_path):
    (tmp_path / "clean.txt").write_text("\n".join(ORDINARY[:100]))
    done = installed("calibrate", "--bundle", own_bundle, "--clean", "clean.txt", "--block=spam")
    assert (done.code, "Attacks caught" in done.out) == (0, True), done.err


@pytest.mark.parametrize(
    ("command", "extra"),
    [(["export", "-o", "out"], "export"), (["detect", "text"], "export"), (["serve"], "serve")],
)
def test_a_missing_extra_is_named(installed, command, extra):
    done = installed(*command)
    assert done.code == 1
    assert f"pip install '.[{extra}]'" in done.err.splitlines()[-1]


def test_installing_adds_under_250_mb(venv, tmp_path):
    def size(folder):
        return sum(path.stat().st_size for path in (folder / "lib").rglob("*") if path.is_file())

    succeed(sys.executable, "-m", "venv", tmp_path / "empty")
    assert size(venv) - size(tmp_path / "empty") < 250e6


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="not a git checkout")
def test_a_git_url_installs_all_three_packages(tmp_path):
    url = f"git+{CHECKOUT.resolve().as_uri()}"
    succeed(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path, url)
    assert (tmp_path / "clozeguard/runtime/graph.py").exists()
    assert (tmp_path / "clozeguard_export/stock/guard.json").exists()
    assert (tmp_path / "clozeguard/bundle/installed_search.json").exists()
    assert (tmp_path / "clozeguard/bundle/installed_search.json").exists()
    assert (tmp_path / "clozeguard_export/planted/head.json").exists()
    assert (tmp_path / "clozeguard_export/pages/protection.html").exists()
    assert (tmp_path / "clozeguard_words/words.json").exists()
    assert list(tmp_path.glob("clozeguard-*.dist-info/licenses/NOTICE"))


def test_the_engines_tests_import_no_model_library():
    program = (
        "import sys, pytest; sys.modules.update(torch=None, transformers=None, onnx=None);"
        "sys.exit(pytest.main(['--collect-only', '-q', 'tests/engine']))"
    )
    done = run(sys.executable, "-c", program, cwd=CHECKOUT)
    assert done.code == 0, done.out[-2000:]
