"""The settings that each profile's name stands for."""

from dataclasses import replace
from numbers import Integral, Real

from clozeguard.bundle import Settings
from clozeguard.errors import InputError

PAPER_PROFILES = {"mlmd": Settings(r=1.0, k=3), "gradmlmd": Settings(r=0.3, k=3)}
PROFILES = {
    "guard": Settings(r=0.3, k=3, score="guard", context_tokens=64),
    **PAPER_PROFILES,
}
DEFAULT_PROFILE = "guard"


def resolve_settings(profile: str, r: float | None = None, k: int | None = None) -> Settings:
    """A profile's settings, with r or k replaced where given."""
    if profile not in PROFILES:
        raise InputError(f"There is no profile {profile!r}. Choose from: {', '.join(PROFILES)}.")
    r = PROFILES[profile].r if r is None else r
    k = PROFILES[profile].k if k is None else k
    if not (isinstance(r, Real) and 0 < r <= 1):
        raise InputError(f"r must be above 0 and at most 1, not {r!r}.")
    if not (isinstance(k, Integral) and k >= 1):
        raise InputError(f"k must be a whole number from 1 up, not {k!r}.")
    return replace(PROFILES[profile], r=float(r), k=int(k))
