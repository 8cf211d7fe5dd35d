"""Whose way of giving a key and an error each path follows."""

from clozeguard.server.hosted.litellm import LiteLlmDialect
from clozeguard.server.hosted.openai import OpenAiDialect
from clozeguard.server.hosted.perspective import GoogleDialect
from clozeguard.server.refusals import Dialect

_DIALECTS = {
    "/v1/": OpenAiDialect(),
    "/v1alpha1/": GoogleDialect(),
    "/$discovery/": GoogleDialect(),
    "/beta/": LiteLlmDialect(),
}


def dialect_for(path: str) -> Dialect:
    return next((own for start, own in _DIALECTS.items() if path.startswith(start)), Dialect())
