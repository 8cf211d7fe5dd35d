import shutil

import pytest

from helpers import RELEASED
from serving import ready_for
from toy_filter import predict


@pytest.fixture(scope="package")
def hosted(tmp_path_factory):
    """A client of a server round the toy filter, which fails on a text with `outage` in it."""

    def failing(texts):
        return 1 / 0 if any("outage" in text for text in texts) else predict(texts)

    bundle = shutil.copytree(RELEASED / "v2/function", tmp_path_factory.mktemp("hosted") / "bundle")
    settings = {
        "attributes": {"TOXICITY": ["spam"], "GREETING": ["ham"]},
        "cors_allow_origin": ("*",),
    }
    with ready_for(failing, bundle, api_key="sesame", max_wait_ms=0, **settings) as client:
        client.bundle = bundle
        yield client
