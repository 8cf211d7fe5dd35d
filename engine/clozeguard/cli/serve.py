"""`clozeguard serve`."""

from typing import Annotated

import typer

from clozeguard.cli import options
from clozeguard.deadline import Deadline
from clozeguard.errors import InputError, needs_extra
from clozeguard.loading import LoadOptions
from clozeguard.server.config import ServerConfig


@options.with_load_options
def serve(
    load: LoadOptions,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8080,
    api_key: Annotated[
        str | None, typer.Option(envvar="CLOZEGUARD_API_KEY", help="Require this bearer token.")
    ] = None,
    withhold_evidence: Annotated[
        bool, typer.Option("--withhold-evidence", help="Give no scores and no suspect words.")
    ] = False,
    auto_truncate: Annotated[
        bool, typer.Option("--auto-truncate", help="Cut long texts unless a request says no.")
    ] = False,
    max_body_bytes: Annotated[
        int, typer.Option(min=1, help="The largest request.")
    ] = ServerConfig.max_body_bytes,
    max_batch: Annotated[
        int, typer.Option(min=1, help="The most texts in a request.")
    ] = ServerConfig.max_batch,
    max_queue: Annotated[
        int, typer.Option(min=1, help="Answer 429 while this many texts are waiting.")
    ] = ServerConfig.max_queue,
    deadline_ms: options.DeadlineOption = None,
) -> None:
    """Serve the classifier and its verdicts over HTTP."""
    with needs_extra("serve"):
        from clozeguard.server.lifecycle import run_server

    if api_key is not None and not (api_key.isascii() and api_key.split() == [api_key]):
        raise InputError("The API key must be ASCII, with no spaces, and not empty.")
    Deadline(deadline_ms)
    config = ServerConfig(
        api_key, max_body_bytes, max_batch, max_queue, deadline_ms, auto_truncate, withhold_evidence
    )
    run_server(load, config, host, port)
