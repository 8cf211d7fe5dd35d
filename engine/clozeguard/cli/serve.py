"""`clozeguard serve`."""

from dataclasses import fields
from typing import Annotated

from typer import Context, Option

from clozeguard.cli import options
from clozeguard.cli.functions import without_patience
from clozeguard.cli.tei import tei_settings
from clozeguard.deadline import Deadline
from clozeguard.errors import InputError, needs_extra
from clozeguard.moderation.probing import OnProbing
from clozeguard.options import LoadOptions
from clozeguard.server.attributes import read_attributes
from clozeguard.server.config import ServerConfig


@options.with_flags(load=options.load_flags)
def serve(
    load: LoadOptions,
    context: Context,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8080,
    api_key: Annotated[
        str | None,
        Option(envvar=["CLOZEGUARD_API_KEY", "API_KEY"], help="Require this bearer token."),
    ] = None,
    no_api_key: Annotated[
        bool, Option("--no-api-key", help="Serve other machines without a key.")
    ] = False,
    withhold_evidence: Annotated[bool, Option(help="Give no scores and no suspect words.")] = False,
    auto_truncate: Annotated[bool, Option(help="Cut long texts unless a request says no.")] = False,
    max_body_bytes: Annotated[
        int, Option(min=1, help="The largest request.")
    ] = ServerConfig.max_body_bytes,
    max_batch: Annotated[
        int, Option(min=1, help="The most texts in a request.")
    ] = ServerConfig.max_batch,
    max_queue: Annotated[
        int,
        Option(min=1, help="Answer 429 while this many short texts, or long ones, are waiting."),
    ] = ServerConfig.max_queue,
    max_wait_ms: Annotated[
        float, Option(min=0, help="Answer 429 past this expected wait. 0 is no limit.")
    ] = ServerConfig.max_wait_ms,
    deadline_ms: options.DeadlineOption = None,
    keep_alive_seconds: Annotated[
        int, Option(min=1, help="How long an idle connection stays open.")
    ] = ServerConfig.keep_alive_seconds,
    shutdown_seconds: Annotated[
        int, Option(min=0, help="How long open requests get after SIGTERM.")
    ] = ServerConfig.shutdown_seconds,
    on_probing: Annotated[
        OnProbing, Option(help="For a text with many recent near-copies. To refuse is 429.")
    ] = OnProbing.FLAG,
    cors_allow_origin: Annotated[
        list[str] | None, Option(help="An origin whose pages may call it. May be repeated.")
    ] = None,
    attribute: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=LABEL",
            help="The label for one of Perspective's attributes or OpenAI's categories. "
            "May be repeated.",
        ),
    ] = None,
    tei: Annotated[
        bool, Option(help="Take text-embeddings-inference's defaults and variables.")
    ] = False,
) -> None:
    """Serve the classifier and its verdicts over HTTP."""
    with needs_extra("serve"):
        from clozeguard.server.lifecycle import run_server

    if api_key is not None and not (api_key.isascii() and api_key.split() == [api_key]):
        raise InputError("The API key must be ASCII, with no spaces, and not empty.")
    Deadline(deadline_ms)
    chosen = dict(context.params)
    for name, value in tei_settings().items() if tei else ():
        if (source := context.get_parameter_source(name)) and source.name == "DEFAULT":
            chosen[name] = value
    chosen |= {
        "on_probing": on_probing,
        "policy": load.policy,
        "attributes": read_attributes(attribute, load.open().manifest.victim.labels)
        if attribute
        else {},
        "cors_allow_origin": tuple(chosen["cors_allow_origin"] or ()),
    }
    config = ServerConfig(**{each.name: chosen[each.name] for each in fields(ServerConfig)})
    run_server(
        without_patience(load), config, chosen["host"], chosen["port"], may_lack_a_key=no_api_key
    )
