"""Google's Perspective API."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from itertools import accumulate
from typing import Annotated, Any, Literal

from fastapi import Request, Response
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from starlette.requests import HTTPConnection

from clozeguard.detection import Reason
from clozeguard.errors import InputError
from clozeguard.server.answers import as_json
from clozeguard.server.attributes import labels_for
from clozeguard.server.examining import Examiner, decided
from clozeguard.server.hosted.suggestions import keep_suggestion
from clozeguard.server.refusals import Dialect, RefusalError
from clozeguard.server.rulings import Ruling
from clozeguard.text.unicode import is_blank
from clozeguard.text.word_lists import checked_languages
from clozeguard.text.words import sentence_spans

_VERSION = "v1alpha1"
ANALYZE, SUGGEST = f"/{_VERSION}/comments:analyze", f"/{_VERSION}/comments:suggestscore"
DISCOVERY = "/$discovery/rest"

_STATUSES = {
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    424: "FAILED_PRECONDITION",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}
_LONGEST_NAME = 100

Span = tuple[int, int]
_Name = Annotated[str, Field(max_length=_LONGEST_NAME)]
_Chance = Annotated[float, Field(ge=0, le=1)]


class DetailedError(RefusalError):
    """Clients tell these apart by their `errorType`."""

    def __init__(self, message: str, kind: str, **more: object) -> None:
        super().__init__(400, message)
        name = f"type.googleapis.com/google.commentanalyzer.{_VERSION}.Error"
        self.details = [{"@type": name, "errorType": kind, **more}]


class GoogleDialect(Dialect):
    key_advice = "API key not valid. Send it as '?key=KEY'."
    spare_values = 2000

    def key_in(self, request: HTTPConnection) -> str:
        given = request.query_params.get("key") or request.headers.get("x-goog-api-key")
        return given or super().key_in(request)

    def response(self, refusal: RefusalError) -> Response:
        code = {401: 403, 405: 404, 413: 400, 422: 400}.get(refusal.status, refusal.status)
        error: dict[str, object] = {"code": code, "message": str(refusal)}
        error["status"] = _STATUSES.get(code, "INVALID_ARGUMENT")
        if isinstance(refusal, DetailedError):
            error["details"] = refusal.details
        headers = None if code == HTTPStatus.FORBIDDEN else refusal.headers
        return as_json({"error": error}, headers, code)


class _Message(BaseModel):
    """Google takes each field in either case."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Comment(_Message):
    text: str = ""
    type: Literal["PLAIN_TEXT", "TEXT_TYPE_UNSPECIFIED"] | None = None


class AttributeParameters(_Message):
    score_type: Literal["PROBABILITY", "SCORE_TYPE_UNSPECIFIED"] | None = None
    score_threshold: float | None = None


class Score(_Message):
    value: _Chance = 0


class SpanScore(_Message):
    score: Score


class AttributeScores(_Message):
    summary_score: Score | None = None
    span_scores: list[SpanScore] | None = None

    @property
    def value(self) -> float | None:
        """A harmless span says nothing of the rest."""
        if self.summary_score:
            return self.summary_score.value
        return max(
            (own for each in self.span_scores or () if (own := each.score.value) >= 0.5),
            default=None,
        )


class _CommentRequest(_Message):
    comment: Comment = Comment()
    languages: list[_Name] | None = None
    do_not_store: bool | None = None
    client_token: str | None = None

    @property
    def text(self) -> str:
        if is_blank(self.comment.text):
            raise DetailedError("Comment must be non-empty.", "COMMENT_EMPTY")
        return self.comment.text

    def reply(self, **fields: object) -> Response:
        return as_json(fields | ({"clientToken": self.client_token} if self.client_token else {}))


class AnalyzeCommentRequest(_CommentRequest):
    requested_attributes: Annotated[dict[_Name, AttributeParameters | None], Field(min_length=1)]
    span_annotations: bool | None = None
    drop_unsupported_attributes: bool | None = None


class SuggestCommentScoreRequest(_CommentRequest):
    attribute_scores: Annotated[dict[_Name, AttributeScores], Field(min_length=1)]


@dataclass
class Comments:
    examiner: Examiner

    async def analyze(self, request: AnalyzeCommentRequest) -> Response:
        """As Perspective. A disguised comment gets the scores of its plain reading."""
        text, wanted = request.text, request.requested_attributes
        may_drop = bool(request.drop_unsupported_attributes)
        members = self._members(wanted, may_drop)
        known = self.examiner.worker.ready().components.languages
        if request.languages and not any(_is_among(each, known) for each in request.languages):
            return _unsupported(request, request.languages)
        spans = sentence_spans(text) if request.span_annotations else []
        texts = [text, *(text[start:end] for start, end in (spans if spans[1:] else ()))]
        deadline = self.examiner.deadline()
        whole, *parts = await self.examiner.rule(texts, deadline, [None] * len(texts))
        is_foreign = not request.languages and whole.language not in (None, *known)
        # The model would call abuse in another language harmless.
        if whole.unchecked is Reason.UNREAD_LANGUAGE or (is_foreign and not whole.is_flagged):
            return _unsupported(request, [whole.language or "und"])
        decided([whole])
        if not whole.scores:
            raise RefusalError(503 if whole.labels else 400, f"{whole.explanation}.")
        by_span = dict(zip(spans, parts, strict=True)) if parts else {(0, len(text)): whole}
        by_span = dict(zip(_in_utf16(text, by_span), by_span.values(), strict=True))
        scores = {
            name: own
            for name, labels in members.items()
            if (own := _attribute_scores(whole, by_span, labels, wanted[name]))
        }
        detected = [whole.language or next(iter(known))]
        languages = request.languages or detected
        return request.reply(
            attributeScores=scores, languages=languages, detectedLanguages=detected
        )

    async def suggest_score(self, request: SuggestCommentScoreRequest) -> Response:
        """It waits in the bundle's private folder, until you give that file to `feedback`."""
        text, engine = request.text, self.examiner.worker.ready()
        members = self._members(request.attribute_scores)
        values = {name: own.value for name, own in request.attribute_scores.items()}
        if not request.do_not_store:
            assert engine.bundle
            block = set(engine.components.parameters.block)
            decisive = {name for name, labels in members.items() if block.intersection(labels)}
            keep_suggestion(engine.bundle.folder, text, values, decisive)
        return request.reply()

    def _members(self, names: Iterable[str], may_drop: bool = False) -> dict[str, list[str]]:
        labels, members = self.examiner.worker.ready().components.classifier.spec.labels, {}
        for name in names:
            plain = name.partition("@")[0].removesuffix("_EXPERIMENTAL")
            if plain.isupper() and (
                own := labels_for(plain, labels, self.examiner.config.attributes)
            ):
                members[name] = own
            elif not may_drop:
                advice = "The server's --attribute gives it a label."
                raise DetailedError(
                    f"Unknown requested attribute: {name}. {advice}", "UNKNOWN_ATTRIBUTE"
                )
        return members


async def discovery(request: Request) -> Response:
    """From which Google's clients build themselves. It sends them back to where they asked."""
    is_secure = request.headers.get("x-forwarded-proto", "").startswith("https")
    root = request.base_url.replace(scheme="https") if is_secure else request.base_url
    methods = {
        "analyze": (ANALYZE, "AnalyzeComment"),
        "suggestscore": (SUGGEST, "SuggestCommentScore"),
    }
    messages = [f"{name}{side}" for _, name in methods.values() for side in ("Request", "Response")]
    described = {
        method: {
            "id": f"commentanalyzer.comments.{method}",
            "path": path.removeprefix("/"),
            "httpMethod": "POST",
            "parameters": {},
            "parameterOrder": [],
            "request": {"$ref": f"{name}Request"},
            "response": {"$ref": f"{name}Response"},
        }
        for method, (path, name) in methods.items()
    }
    document = {
        "kind": "discovery#restDescription",
        "discoveryVersion": "v1",
        "id": f"commentanalyzer:{_VERSION}",
        "name": "commentanalyzer",
        "version": _VERSION,
        "protocol": "rest",
        "rootUrl": str(root),
        "baseUrl": str(root),
        "servicePath": "",
        "parameters": {name: {"type": "string", "location": "query"} for name in ("key", "alt")},
        "schemas": {name: {"id": name, "type": "object", "properties": {}} for name in messages},
        "resources": {"comments": {"methods": described}},
    }
    return as_json(document)


def _is_among(language: str, known: Sequence[str]) -> bool:
    with suppress(InputError):
        return checked_languages(language)[0] in known
    return False


def _unsupported(request: AnalyzeCommentRequest, languages: list[str]) -> Response:
    if request.drop_unsupported_attributes:
        return request.reply(attributeScores={}, languages=languages)
    name = next(iter(request.requested_attributes))
    raise DetailedError(
        f"Attribute {name} does not support request languages: {', '.join(languages)}",
        "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE",
        languageNotSupportedByAttributeError={"detectedLanguages": languages, "attribute": name},
    )


def _attribute_scores(
    whole: Ruling,
    by_span: Mapping[Span, Ruling],
    labels: list[str],
    wanted: AttributeParameters | None,
) -> dict[str, Any]:
    least = (wanted and wanted.score_threshold) or 0

    def score(ruling: Ruling) -> dict[str, object] | None:
        if ruling.scores and (value := max(map(ruling.scores.__getitem__, labels))) >= least:
            return {"value": value, "type": "PROBABILITY"}
        return None

    spans = [
        {"begin": begin, "end": end, "score": own}
        for (begin, end), ruling in by_span.items()
        if (own := score(ruling))
    ]
    return {
        name: own for name, own in (("spanScores", spans), ("summaryScore", score(whole))) if own
    }


def _in_utf16(text: str, spans: Iterable[Span]) -> list[Span]:
    """As Perspective counts."""
    places = [0, *accumulate(1 + (char > "\uffff") for char in text)]
    return [(places[start], places[end]) for start, end in spans]
