"""Builds a bundle's thesaurus from WordNet."""

from collections import defaultdict
from functools import cache

from tokenizers import Tokenizer

from clozeguard.bundle.thesaurus import FORMAT_VERSION, Thesaurus
from clozeguard.text.word_lists import installed_word_list
from clozeguard_export.convert.sources.wordnet import installed_folder, open_wordnet

# As a Zipf frequency. Nobody would swap a rarer word away.
_RAREST_ORIGINAL = 2.5


def build_thesaurus(tokenizer: Tokenizer, most_synonyms: int) -> Thesaurus:
    """Each synonym in all its inflections, since the masked model chooses among them."""
    bands = (band for zipf, band in installed_word_list().english if zipf > _RAREST_ORIGINAL)
    common = [word for band in bands for word in band.split() if word.isalpha()]
    encoded = tokenizer.encode_batch([f" {word}" for word in common], add_special_tokens=False)
    whole = [
        word
        for word, encoding in zip(common, encoded, strict=True)
        if len(encoding.ids) == 1 and tokenizer.decode(encoding.ids).strip() == word
    ]
    wordnet, forms = open_wordnet(), _inflections()
    entries: dict[str, list[str]] = defaultdict(list)
    for word in whole:
        others = set(wordnet.synonyms(word)) - wordnet.base_forms(word)
        for swap in {form for other in others for form in forms.get(other, [other])} - {word}:
            entries[swap].append(word)
    licence = (installed_folder() / "LICENSE").read_text(encoding="utf-8")
    listed = {word: " ".join(entries[word][:most_synonyms]) for word in sorted(entries)}
    return Thesaurus(FORMAT_VERSION, " ".join(licence.split()), listed)


@cache
def _inflections() -> dict[str, list[str]]:
    """Each base form, and those of its inflections that people write."""
    forms: dict[str, list[str]] = {}
    for _, band in installed_word_list().english:
        for word in band.split():
            for base in open_wordnet().base_forms(word):
                forms.setdefault(base, [base]).append(word)
    return forms
