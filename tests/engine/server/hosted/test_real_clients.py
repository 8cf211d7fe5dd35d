from pathlib import Path

import pytest

from helpers import TESTS, run
from toy_filter import DISGUISED, HARMLESS, PLAIN

PYTHON = TESTS.parent / ".venv-clients/bin/python"


@pytest.mark.clients
def test_each_needs_only_the_url_and_the_key(hosted):
    url, program = str(hosted.base_url).rstrip("/"), Path(__file__).with_name("real_clients.py")
    # So that none of them calls anyone else.
    offline = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "OPENAI_BASE_URL": f"{url}/v1",
        "no_proxy": "*",
    }
    done = run(PYTHON, program, url, "sesame", PLAIN, DISGUISED, HARMLESS, env=offline)
    assert done.code == 0, done.err
    answers = done.rows[-1]
    assert answers.pop("google") == [0.95, 0.95, 0.05]
    assert list(answers.values()) == [[True, True, False]] * 3
