"""What turns the refills of the paper's profiles into a score."""

from enum import StrEnum


class Scorer(StrEnum):
    FLIPS = "flips"
    MLP = "mlp"
    MLP_SORTED = "mlp-sorted"
    XGBOOST = "xgboost"
    XGBOOST_SORTED = "xgboost-sorted"

    @property
    def is_sorted(self) -> bool:
        return self.endswith("-sorted")
