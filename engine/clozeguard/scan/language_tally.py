"""How much traffic each language has, and how much of it was flagged."""

import msgspec

from clozeguard.detection import UNCLEAR, Detection, Verdict


class LanguageTally(msgspec.Struct):
    read: dict[str, int] = {}
    flagged: dict[str, int] = {}
    """Of those that were read."""
    unread: dict[str, int] = {}

    def add(self, found: Detection) -> None:
        if not found.word_count:
            return
        language = found.language or UNCLEAR
        counts = self.unread if found.unread_language else self.read
        counts[language] = counts.get(language, 0) + 1
        if found.verdict is Verdict.ADVERSARIAL and not found.unread_language:
            self.flagged[language] = self.flagged.get(language, 0) + 1

    def sentences(self) -> list[str]:
        if not (total := sum(self.read.values()) + (unread := sum(self.unread.values()))):
            return []
        flagged = ", ".join(
            f"{language} {self.flagged.get(language, 0) / count:.1%} of {count:,}"
            for language, count in _commonest_first(self.read)
        )
        others = ", ".join(f"{name} {count:,}" for name, count in _commonest_first(self.unread))
        share = f"In languages that the guard does not read: {unread / total:.1%}"
        first = [f"Flagged, by language: {flagged}."] if flagged else []
        return [*first, f"{share} ({others})." if others else f"{share}."]


def _commonest_first(counts: dict[str, int]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda each: -each[1])
