"""The bodies of requests and replies."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, StrictBool, StrictInt

from clozeguard.moderation.second_tries import LONGEST_SENDER, checked_sender
from clozeguard.server.refusals import RefusalError

Parts = tuple[str, ...]
"""One text, or the two of a pair."""


Senders = list[str | None]
_Sender = Annotated[str, Field(max_length=LONGEST_SENDER)] | StrictInt | None


class Sent(BaseModel):
    sender: _Sender | list[_Sender] = Field(
        default=None, description="Any key for the writer, or a list with one for each input."
    )
    deadline_ms: Annotated[float, Field(ge=0, strict=True)] | None = Field(
        default=None, description="For the whole request, its wait in the queue included."
    )

    def senders(self, count: int) -> Senders:
        given = self.sender if isinstance(self.sender, list) else [self.sender] * count
        if len(given) != count:
            raise RefusalError(422, f"There are {len(given)} senders for {count} inputs.")
        return list(map(checked_sender, given))


class PredictRequest(Sent):
    inputs: str | list[str] | list[list[str]] = Field(
        description='"a" or ["a"] is one text, ["a", "b"] a pair, and [["a"], ["b"]] a batch.',
        examples=["a stunwning piece of visual poetry"],
    )
    raw_scores: StrictBool = False
    truncate: StrictBool | None = None
    truncation_direction: Literal["left", "right", "Left", "Right"] | None = None

    @property
    def is_batch(self) -> bool:
        return any(isinstance(each, list) for each in self.inputs[:1])

    def batch(self) -> list[Parts]:
        if isinstance(self.inputs, str):
            return [_parts([self.inputs])]
        texts = [each for each in self.inputs if isinstance(each, str)]
        nested = [each for each in self.inputs if isinstance(each, list)]
        return list(map(_parts, nested or [texts]))


class HubParameters(BaseModel):
    top_k: Annotated[int, Field(ge=1)] | None = None
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = None


class HubRequest(PredictRequest):
    parameters: HubParameters | None = None


class Prediction(BaseModel):
    score: float
    label: str


class DetectRequest(Sent):
    inputs: str | list[str | list[str]] = Field(
        description="A text, or a list of texts. The reply has the same shape.",
        examples=["a stunwning piece of visual poetry"],
    )

    def batch(self) -> list[Parts]:
        if not self.inputs and isinstance(self.inputs, list):
            raise RefusalError(400, "`inputs` cannot be empty.")
        items = [self.inputs] if isinstance(self.inputs, str) else self.inputs
        return [(item,) if isinstance(item, str) else _one_or_two(item) for item in items]


def _parts(texts: list[str]) -> Parts:
    if not any(texts):
        raise RefusalError(400, "`inputs` cannot be empty.")
    return _one_or_two(texts)


def _one_or_two(texts: list[str]) -> Parts:
    if len(texts) not in (1, 2):
        raise RefusalError(422, 'An input is one text or a pair. A batch is [["a"], ["b"], ["c"]].')
    return tuple(texts)
