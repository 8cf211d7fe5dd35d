"""Which action each kind of result gets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from clozeguard.detection import Action, Classification, Detection, Reason, Verdict
from clozeguard.errors import InputError
from clozeguard.moderation.explanations import explain

DEFAULT_ACTIONS = {
    "blocked": Action.BLOCK,
    "adversarial": Action.REVIEW,
    "second_try": Action.REVIEW,
    "nearly_blocked": Action.REVIEW,
    "unchecked": Action.REVIEW,
    # The deployer asked for these not to be examined.
    Reason.NOT_WATCHED.value: Action.ALLOW,
    "clean": Action.ALLOW,
}
_STRICTNESS = {action: at for at, action in enumerate(Action)}


@dataclass(frozen=True)
class Policy:
    actions: Mapping[str, str] = field(default_factory=dict)
    """By case, or by the reason why a text is unchecked."""
    review_above: float | None = None
    """The probability of a blocked label above which a text that passes is `nearly_blocked`."""
    block: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.actions, Mapping):
            raise InputError("actions must be a mapping, such as {'unchecked': 'allow'}.")
        cases = list(dict.fromkeys([*DEFAULT_ACTIONS, *map(str, Reason)]))
        for case, action in self.actions.items():
            if case not in cases:
                raise InputError(f"There is no case {case!r}. Choose from: {', '.join(cases)}.")
            if action not in list(Action):
                raise InputError(f"An action is allow, review or block, not {action!r}.")
        above = self.review_above
        if above is not None and not (isinstance(above, float | int) and 0 < above < 1):
            raise InputError(f"review_above must be between 0 and 1, not {above!r}.")

    def blocking(self, block: Sequence[str]) -> "Policy":
        if self.review_above is not None and not block:
            raise InputError("review_above needs a guard that blocks a label.")
        return replace(self, block=tuple(block))

    def decide(self, found: Detection, text: str) -> Detection:
        """Where several cases hold, the strictest action stands."""
        actions = [(case, self._action(case, found)) for case in self._cases(found)]
        case, action = max(actions, key=lambda each: _STRICTNESS[each[1]])
        return found.with_fields(action=action, explanation=explain(case, found, text, self.block))

    def _cases(self, found: Detection) -> Iterator[str]:
        if any(label in found.labels for label in self.block):
            yield "blocked"
            return
        if found.verdict is not Verdict.CLEAN:
            yield found.verdict.value
        if found.second_try:
            yield "second_try"
        if self.review_above and blocked_chance(found, self.block) > self.review_above:
            yield "nearly_blocked"
        if found.verdict is Verdict.CLEAN:
            yield "clean"

    def _action(self, case: str, found: Detection) -> Action:
        names = [found.reason, case] if case == "unchecked" and found.reason else [case]
        chosen = (
            own[name] for name in names for own in (self.actions, DEFAULT_ACTIONS) if name in own
        )
        return Action(next(chosen))


def blocked_chance(found: Detection | Classification, block: Sequence[str]) -> float:
    return max((found.probabilities.get(label, 0.0) for label in block), default=0.0)
