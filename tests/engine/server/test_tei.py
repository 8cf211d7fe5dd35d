"""Where text-embeddings-inference's ways are not those that were released here."""

import os
from unittest.mock import patch

import pytest
from huggingface_hub import InferenceClient

from clozeguard import InputError
from clozeguard.bundle.manifest import VICTIM_TOKENIZER, Bundle
from clozeguard.server import lifecycle
from helpers import ORDINARY, RELEASED, SENTENCES, clozeguard
from serving import ready, serving

TEXT, LONG = SENTENCES[0], " ".join(ORDINARY[:60])
KEY = {"authorization": "Bearer sesame"}


@pytest.fixture(scope="module")
def tei(guarded):
    environment = {**os.environ, "API_KEY": "sesame", "HOSTNAME": "127.0.0.1"}
    with serving(guarded, "--tei", env=environment) as server:
        yield server


def post(server, route, inputs, **more):
    return server.client.post(route, json={"inputs": inputs, **more}, headers=KEY)


@pytest.fixture
def started_with(guarded, monkeypatch):
    def start(*flags, **environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        with patch.object(lifecycle, "run_server") as run:
            done = clozeguard("serve", "--bundle", guarded, *flags)
        return run.call_args.args[1:] if run.called else done.err

    return start


def test_the_key_is_always_honoured_and_other_variables_only_when_asked(started_with):
    variables = {"API_KEY": "sesame", "PORT": "80", "HOSTNAME": "4f2a1c", "AUTO_TRUNCATE": "false"}
    config, *address = started_with(**variables)
    assert (config.api_key, config.max_queue, address) == ("sesame", 32, ["127.0.0.1", 8080])
    config, *address = started_with("--tei")
    assert (config.auto_truncate, config.max_queue, address) == (False, 512, ["0.0.0.0", 80])
    config, *address = started_with("--tei", "--port=8080", "--max-queue=32", "--auto-truncate")
    assert (config.auto_truncate, config.max_queue, address[1]) == (True, 32, 8080)
    assert "$PORT cannot be 'tcp://a'" in started_with("--tei", PORT="tcp://a")


def test_only_health_and_metrics_are_open(tei):
    for route in ("/", "/ping", "/health", "/metrics"):
        assert tei.client.get(route).is_success
    for route in ("/", "/invocations", "/predict", "/detect"):
        assert tei.client.post(route, json={"inputs": TEXT}).status_code == 401


def test_every_route_gives_a_flat_list_for_one_text(tei):
    flat = post(tei, "/predict", TEXT).json()
    assert post(tei, "/", TEXT).json() == post(tei, "/invocations", TEXT).json() == flat
    assert post(tei, "/", [[TEXT]]).json() == [flat]
    assert post(tei, "/predict", []).status_code == 422


def test_the_hubs_client_gets_what_it_would_from_there(tei, guard):
    # It takes the first item of the reply, which in a flat list is the top label.
    top = InferenceClient(tei.url, token="sesame").text_classification(TEXT)
    assert (top.label, top.score) == (guard.detect(TEXT).label, guard.detect(TEXT).confidence)


def test_it_truncates_by_default_however_long_the_text(tei):
    cut = post(tei, "/predict", LONG)
    assert post(tei, "/predict", LONG * 100).json() == cut.json()
    assert post(tei, "/predict", LONG, truncate=False).status_code == 422
    assert post(tei, "/predict", TEXT + " " * 200_000).headers["x-clozeguard-truncated"] == "true"


def test_headers_metrics_and_info_have_its_names(tei, guarded):
    headers = post(tei, "/predict", [[TEXT], [TEXT, TEXT]]).headers
    tokenizer = Bundle.open(guarded).tokenizer(VICTIM_TOKENIZER)
    tokens = len(tokenizer.encode(TEXT)) + len(tokenizer.encode(TEXT, TEXT))
    assert int(headers["x-compute-tokens"]) == tokens
    assert int(headers["x-compute-characters"]) == 3 * len(TEXT)
    assert int(headers["x-total-time"]) >= int(headers["x-queue-time"]) >= 0
    metrics = tei.client.get("/metrics").text
    for series in ('te_request_count{method="batch"}', "te_request_duration_sum", "te_queue_size"):
        assert f"\n{series} " in metrics
    assert tei.client.get("/info", headers=KEY).json()["max_concurrent_requests"] == 512


def test_browsers_are_let_in_only_when_asked(tei, guarded):
    preflight = {"origin": "http://localhost", "access-control-request-method": "POST"}
    allowed = tei.client.options("/predict", headers=preflight).headers
    assert allowed["access-control-allow-origin"] == "*"
    with ready(guarded) as client:
        assert client.options("/predict", headers=preflight).status_code == 405


@pytest.mark.parametrize("flags", [["--host=0.0.0.0"], ["--host=::"], ["--host="], ["--tei"]])
def test_other_machines_are_served_only_with_a_key_or_a_flag(guarded, monkeypatch, flags):
    for name in ("API_KEY", "CLOZEGUARD_API_KEY", "HOSTNAME"):
        monkeypatch.delenv(name, raising=False)
    serve = ("serve", "--bundle", guarded, *flags)
    with patch.object(lifecycle, "listen", side_effect=InputError("It would listen.")):
        assert "needs a key" in clozeguard(*serve).err
        for more in ("--api-key=sesame", "--no-api-key"):
            assert "It would listen" in clozeguard(*serve, more).err


def test_a_guard_that_blocks_nothing_is_no_moderation_service(guarded):
    with ready(guarded) as client:
        reply = client.post("/v1/moderations", json={"input": "hello"})
    assert (reply.status_code, "--block" in reply.json()["error"]["message"]) == (424, True)


def test_no_reply_names_a_path_and_metrics_come_as_they_are_asked_for():
    bundle = RELEASED / "v3/model"
    with ready(bundle) as client:
        info = client.get("/info")
        assert (info.json()["model_id"], "/srv" in info.text) == ("bert", False)
        for kind in ("text/plain; version=0.0.4", "application/openmetrics-text; version=1.0.0"):
            reply = client.get("/metrics", headers={"Accept": kind})
            assert reply.headers["content-type"].startswith(kind)
