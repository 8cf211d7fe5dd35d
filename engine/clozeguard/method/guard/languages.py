"""Reads a text in its own language, though the guard was not set up for that one."""

from dataclasses import replace

from clozeguard.bundle.word_list import has_word_list
from clozeguard.method.cases import Case
from clozeguard.models.spelling.vocabularies import with_language


def add_languages(case: Case) -> None:
    before, vocabularies = case.identified, case.components.vocabularies
    if not (vocabularies and (others := list(filter(has_word_list, before.others)))):
        return
    for language in others:
        vocabularies = with_language(vocabularies, language, case.deadline)
    case.components = replace(case.components, vocabularies=vocabularies)
    after = case.components.identify(case.reading.text)
    # A few foreign words must not end the search in the language of the rest.
    possible = before.possible | dict.fromkeys(others, 0.0) | after.possible
    case.identified = after._replace(possible=dict(sorted(possible.items(), key=lambda e: e[1])))
