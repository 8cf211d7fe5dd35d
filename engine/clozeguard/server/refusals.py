"""Errors, as text-embeddings-inference gives them, or under /v1/ as OpenAI does."""

from collections.abc import Mapping

from fastapi.responses import JSONResponse
from pydantic import BaseModel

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
        self._headers = headers or _HEADERS.get(status)

    def response(self, path: str) -> JSONResponse:
        kind = error_type(self.status)
        body: dict[str, object] = {"error": str(self), "error_type": kind}
        if path.startswith("/v1/"):
            body = {"error": {"message": str(self), "type": kind, "param": None, "code": None}}
        return JSONResponse(body, self.status, self._headers)
