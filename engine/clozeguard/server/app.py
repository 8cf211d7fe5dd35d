"""The routes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any, cast

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from clozeguard.bundle.manifest import Side
from clozeguard.detection import Detection
from clozeguard.server import answers, schemas
from clozeguard.server.admission import Admission
from clozeguard.server.config import ServerConfig
from clozeguard.server.examining import Examiner
from clozeguard.server.hosted import litellm, openai, perspective
from clozeguard.server.hosted.dialects import dialect_for
from clozeguard.server.info import describe
from clozeguard.server.metrics import Metrics
from clozeguard.server.refusals import ErrorBody, RefusalError
from clozeguard.server.worker import Worker

_ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorBody} for status in (400, 401, 413, 422, 424, 429, 503)
}


@dataclass
class Routes:
    profile: str
    config: ServerConfig
    worker: Worker
    counters: Metrics

    def __post_init__(self) -> None:
        self.examiner = Examiner(self.config, self.worker, self.counters)

    async def predict(self, request: schemas.PredictRequest) -> Response:
        """As text-embeddings-inference does. The verdict is in `X-Clozeguard-Verdict`."""
        predictions, headers = await self._predict(request)
        rankings = [each.ranking(request.raw_scores) for each in predictions]
        return answers.as_json(rankings if request.is_batch else rankings[0], headers)

    async def text_classification(self, request: schemas.HubRequest) -> Response:
        """Like `/predict`, but nested, as huggingface_hub's InferenceClient reads it."""
        parameters = request.parameters or schemas.HubParameters()
        head = self.worker.ready().components.classifier.spec.head
        if parameters.function_to_apply not in (None, "none", head):
            raise RefusalError(422, f"`function_to_apply` must be {head} or none for this model.")
        predictions, headers = await self._predict(request)
        raw = request.raw_scores or parameters.function_to_apply == "none"
        rankings = [each.ranking(raw)[: parameters.top_k] for each in predictions]
        return answers.as_json(
            rankings[0] if self.config.tei and not request.is_batch else rankings, headers
        )

    async def detect(self, request: schemas.DetectRequest) -> Response:
        """Full detections. A text that cannot be examined is `unchecked`, and fails no batch."""
        batch, deadline = request.batch(), self.examiner.deadline(request.deadline_ms)
        found = await self.examiner.detect(batch, deadline, request.senders(len(batch)))
        shown = [answers.shown(each, self.config.withhold_evidence) for each in found.items]
        return answers.as_json(shown[0] if isinstance(request.inputs, str) else shown)

    async def health(self) -> dict[str, str]:
        """503 until the models are warm, and while the classifier, a GPU or a lane has failed."""
        await self.worker.check_health()
        return {"status": "ready"}

    async def info(self) -> dict[str, Any]:
        """The models, the settings and the limits."""
        return describe(self.profile, self.config, self.worker.ready())

    async def metrics(self, request: Request) -> Response:
        """For Prometheus, in the format that the scraper asks for."""
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self.counters.registry), media_type=content_type)

    async def _predict(
        self, request: schemas.PredictRequest
    ) -> tuple[list[answers.Predicted], dict[str, str]]:
        if self.config.tei and request.inputs == []:
            raise RefusalError(422, "`inputs` must be a string, a pair or a batch.")
        batch, direction = request.batch(), request.truncation_direction
        method = "batch" if request.is_batch else "single"
        self.counters.tei.requests.labels(method).inc()
        with self.worker.serving() as components:
            answered = await self.examiner.predict(
                components,
                batch,
                self.examiner.deadline(request.deadline_ms),
                self.config.auto_truncate if request.truncate is None else request.truncate,
                cast(Side, direction.lower()) if direction else None,
                request.senders(len(batch)),
            )
        self.counters.tei.count(method, (each.tokens for each in answered.items), answered.seconds)
        characters = sum(len(part) for parts in batch for part in parts)
        device = self.worker.ready().graphs.device.name
        headers = answers.verdict_headers(answered.items, self.config.withhold_evidence)
        return answered.items, headers | answers.compute_headers(answered, characters, device)


def create_app(routes: Routes) -> FastAPI:
    app = FastAPI(
        title="clozeguard",
        version=version("clozeguard"),
        redoc_url=None,
        # Its records of invalid requests would hold their text.
        telemetry={"logs": False},
        exception_handlers=dict.fromkeys(
            [RefusalError, RequestValidationError, HTTPException], _error_response
        ),
    )
    post = partial(app.add_api_route, methods=["POST"], responses=_ERRORS)
    rankings = list[schemas.Prediction] | list[list[schemas.Prediction]]
    for path in ("/predict", "/invocations"):
        post(path, routes.predict, response_model=rankings)
    post("/", routes.text_classification, response_model=list[list[schemas.Prediction]])
    post("/detect", routes.detect, response_model=Detection | list[Detection])
    post(openai.PATH, openai.Moderations(routes.examiner).create)
    post(litellm.PATH, litellm.Guardrail(routes.examiner).apply)
    comments = perspective.Comments(routes.examiner)
    # Google takes a body that names no type, so some clients send none.
    app.router.add_api_route(
        perspective.ANALYZE, comments.analyze, methods=["POST"], strict_content_type=False
    )
    post(perspective.SUGGEST, comments.suggest_score)
    app.add_api_route(perspective.DISCOVERY, perspective.discovery)
    for path in ("/health", "/ping", "/"):
        app.add_api_route(path, routes.health, responses={503: {"model": ErrorBody}})
        app.add_api_route(path, routes.health, methods=["HEAD"], include_in_schema=False)
    app.add_api_route("/info", routes.info)
    app.add_api_route("/metrics", routes.metrics)
    app.add_middleware(Admission, routes.config, routes.worker, routes.counters)
    if origins := routes.config.cors_allow_origin:
        # Outermost, since a browser's preflight carries no key.
        app.add_middleware(CORSMiddleware, origins, ["GET", "POST"], ["*"], expose_headers=["*"])
    return app


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = RefusalError(422, _describe(error.errors()[0]))
    elif isinstance(error, HTTPException):
        # FastAPI says 400 for a body that it cannot decode, which here means an empty input.
        status = 422 if error.status_code == 400 else error.status_code
        error = RefusalError(status, error.detail, error.headers)
    return dialect_for(request.url.path).response(cast(RefusalError, error))


def _describe(fault: Mapping[str, Any]) -> str:
    """Without the input, which FastAPI's own reply would repeat."""
    field = next((part for part in fault["loc"][1:2] if isinstance(part, str)), None)
    if field is None:
        return "The body must be a JSON object, sent with 'Content-Type: application/json'."
    if field == "inputs" and fault["type"] != "missing":
        return "`inputs` must be a string, a list of strings, or a list of such lists."
    if field == "input" and fault["type"] != "missing":
        return "`input` must be a string, a list of strings, or a list of text parts."
    return f"`{field}`: {fault['msg']}."
