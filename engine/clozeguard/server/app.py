"""The routes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version
from typing import Any, cast

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from clozeguard.bundle import Bundle, Side
from clozeguard.deadline import Deadline
from clozeguard.detection import Detection, Reason, Verdict
from clozeguard.models import MAX_CHARACTERS
from clozeguard.server import answers, schemas
from clozeguard.server.admission import Admission
from clozeguard.server.config import ServerConfig
from clozeguard.server.metrics import Metrics
from clozeguard.server.refusals import ErrorBody, RefusalError
from clozeguard.server.worker import Worker

_ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorBody} for status in (400, 401, 413, 422, 424, 429, 503)
}


@dataclass(frozen=True)
class Routes:
    bundle: Bundle
    profile: str
    config: ServerConfig
    worker: Worker
    counters: Metrics

    async def predict(self, request: schemas.PredictRequest) -> Response:
        """As text-embeddings-inference does. The verdict is in `X-Clozeguard-Verdict`."""
        predictions, headers = await self._predict(request)
        rankings = [each.ranking(request.raw_scores) for each in predictions]
        return _json(rankings if request.is_batch else rankings[0], headers)

    async def text_classification(self, request: schemas.HubRequest) -> Response:
        """Like `/predict`, but always nested, as huggingface_hub's InferenceClient reads it."""
        parameters, head = (
            request.parameters or schemas.HubParameters(),
            self.bundle.manifest.victim.head,
        )
        if parameters.function_to_apply not in (None, "none", head):
            raise RefusalError(422, f"`function_to_apply` must be {head} or none for this model.")
        predictions, headers = await self._predict(request)
        raw = request.raw_scores or parameters.function_to_apply == "none"
        return _json([each.ranking(raw)[: parameters.top_k] for each in predictions], headers)

    async def detect(self, request: schemas.DetectRequest) -> Response:
        """Full detections. A text that cannot be examined is `unchecked`, and fails no batch."""
        batch = self._within_limit(request.batch())
        limits = (request.deadline_ms, self.config.deadline_ms)
        deadline = Deadline(min((each for each in limits if each is not None), default=None))
        work = partial(answers.detect, batch=batch, deadline=deadline)
        found = await self.worker.run(work, len(batch), start_by=deadline)
        if found is None:
            threshold = self.worker.ready_detector().threshold
            late = Detection(verdict=Verdict.UNCHECKED, reason=Reason.DEADLINE, threshold=threshold)
            found = [late] * len(batch)
        self.counters.count(found)
        shown = [answers.shown(each, self.config.withhold_evidence) for each in found]
        return _json(shown[0] if isinstance(request.inputs, str) else shown)

    async def health(self) -> dict[str, str]:
        """503 until the models are loaded and warm."""
        self.worker.ready_detector()
        return {"status": "ready"}

    async def info(self) -> dict[str, Any]:
        """The models, the settings and the limits."""
        detector, manifest = self.worker.ready_detector(), self.bundle.manifest
        victim, settings = manifest.victim, asdict(self.config)
        del settings["api_key"]
        ids = {label: index for index, label in enumerate(victim.labels)}
        return {
            "version": version("clozeguard"),
            "model_id": victim.source.name,
            "model_sha": victim.source.revision,
            "model_type": {
                "classifier": {"id2label": dict(enumerate(victim.labels)), "label2id": ids}
            },
            "max_input_length": victim.max_tokens,
            "max_client_batch_size": settings.pop("max_batch"),
            "max_characters": MAX_CHARACTERS,
            "reads_pairs": victim.reads_pairs,
            "masked_model": manifest.mlm.source.name,
            "bundle_digest": self.bundle.digest,
            "precision": manifest.precision,
            "device": detector.device,
            "profile": self.profile,
            "block": detector.block,
            "calibrated": detector.threshold is not None,
            "threshold": None if self.config.withhold_evidence else detector.threshold,
            "false_alarm_rate": detector.false_alarm_rate,
            **settings,
        }

    async def metrics(self) -> Response:
        """For Prometheus."""
        return Response(generate_latest(self.counters.registry), media_type=CONTENT_TYPE_LATEST)

    async def _predict(
        self, request: schemas.PredictRequest
    ) -> tuple[list[answers.Predicted], dict[str, str]]:
        batch, direction = self._within_limit(request.batch()), request.truncation_direction
        work = partial(
            answers.predict,
            batch=batch,
            deadline=Deadline(self.config.deadline_ms),
            truncate=self.config.auto_truncate if request.truncate is None else request.truncate,
            side=cast(Side, direction.lower()) if direction else None,
        )
        predictions = await self.worker.run(work, len(batch))
        assert predictions is not None
        self.counters.count(each.detection for each in predictions)
        return predictions, answers.verdict_headers(predictions, self.config.withhold_evidence)

    def _within_limit(self, batch: Sequence[schemas.Parts]) -> Sequence[schemas.Parts]:
        if len(batch) > self.config.max_batch:
            raise RefusalError(422, f"A batch may have at most {self.config.max_batch} inputs.")
        return batch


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
    post(
        "/predict",
        routes.predict,
        response_model=list[schemas.Prediction] | list[list[schemas.Prediction]],
    )
    post("/", routes.text_classification, response_model=list[list[schemas.Prediction]])
    post("/detect", routes.detect, response_model=Detection | list[Detection])
    app.add_api_route("/health", routes.health, responses={503: {"model": ErrorBody}})
    app.add_api_route("/info", routes.info)
    app.add_api_route("/metrics", routes.metrics)
    app.add_middleware(Admission, routes.config, routes.worker, routes.counters)
    return app


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = RefusalError(422, _describe(error.errors()[0]))
    elif isinstance(error, HTTPException):
        # FastAPI says 400 for a body that it cannot decode, which here means an empty input.
        status = 422 if error.status_code == 400 else error.status_code
        error = RefusalError(status, error.detail, error.headers)
    return cast(RefusalError, error).response()


def _describe(fault: Mapping[str, Any]) -> str:
    """Without the input, which FastAPI's own reply would repeat."""
    field = next((part for part in fault["loc"][1:2] if isinstance(part, str)), None)
    if field is None:
        return "The body must be a JSON object, sent with 'Content-Type: application/json'."
    if field == "inputs" and fault["type"] != "missing":
        return "`inputs` must be a string, a list of strings, or a list of such lists."
    return f"`{field}`: {fault['msg']}."


def _json(content: object, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(content), headers=headers, media_type="application/json")
