"""How a request is refused, in the form that its client expects."""

from collections.abc import Mapping

from fastapi import Response
from pydantic import BaseModel
from starlette.requests import HTTPConnection

from clozeguard.server.answers import as_json

_ERROR_TYPES = {
    400: "Empty",
    401: "Unauthorized",
    424: "Backend",
    429: "Overloaded",
    503: "Unhealthy",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}}


def error_type(status: int) -> str:
    return _ERROR_TYPES.get(status, "Validation")


class ErrorBody(BaseModel):
    error: str
    error_type: str


class RefusalError(Exception):
    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or _HEADERS.get(status)


class Dialect:
    """That of text-embeddings-inference, which our own routes speak too."""

    key_advice = "Send the API key as 'Authorization: Bearer KEY'."
    spare_values = 200
    """JSON values that a body may have, beside those that a full batch of pairs needs."""

    def key_in(self, request: HTTPConnection) -> str:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return given if scheme.lower() == "bearer" else ""

    def response(self, refusal: RefusalError) -> Response:
        body = {"error": str(refusal), "error_type": error_type(refusal.status)}
        return as_json(body, refusal.headers, refusal.status)
