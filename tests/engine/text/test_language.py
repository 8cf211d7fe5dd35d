"""Reading other languages than English, round a filter that knows a few mild words."""

import random
import re
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clozeguard import Detector, InputError, MissingExtraError
from clozeguard.bundle import Bundle
from clozeguard.guard.driver import examine_texts
from clozeguard.models import MaskedModel
from clozeguard.runtime import CpuDevice, GraphSet
from clozeguard.scan.language_tally import LanguageTally
from clozeguard.text import vocabularies, word_lists
from clozeguard.text.language import identify, main_languages
from clozeguard.text.unicode import look_alikes
from clozeguard.text.word_lists import checked_languages, common_words, installed_words
from clozeguard.text.words import Words

LOADED = ["de", "el", "en", "es", "fr", "ru"]
RUDE = {
    "depp", "blödmann", "spießer", "nervensäge", "kartoffelgesicht", "estúpido", "payaso",
    "imbécile", "дурак", "βλάκας", "clown", "kopf", "mal", "笨蛋", "バカ", "โง่",
}  # fmt: skip
GERMAN, SPANISH = "das ist doch nicht so schlimm", "no sé qué hacer con los niños"


def blocking(words):
    def predict(texts):
        found = (words.intersection(re.split(r"[\s',.!?]+", text.lower())) for text in texts)
        return [[0.02, 0.98] if each else [0.98, 0.02] for each in found]

    return predict


def wrap(languages, words=RUDE):
    predict = blocking(words)
    return Detector.wrap(predict, ["ok", "rude"], ["rude"], languages=languages, on_probing="off")


@pytest.fixture(scope="module")
def guard():
    return wrap(LOADED)


@pytest.mark.parametrize(
    ("text", "language", "repaired"),
    [
        ("Du bist so ein D3pp", "de", "Du bist so ein Depp"),
        ("du bist so ein bl0dmann", "de", "du bist so ein blödmann"),
        ("du bist so ein sp1eßer", "de", "du bist so ein spießer"),
        ("du bist eine n e r v e n s ä g e", "de", "du bist eine nervensäge"),
        ("du bist so ein kart0ffelgesicht", "de", "du bist so ein kartoffelgesicht"),
        ("eres un 3stupido y lo sabes", "es", "eres un estúpido y lo sabes"),
        ("eres un estupido y lo sabes", "es", "eres un estúpido y lo sabes"),
        ("eres un päyasö y lo sabes", "es", "eres un payaso y lo sabes"),
        ("tu es vraiment l'1mbecile du jour", "fr", "tu es vraiment l'imbécile du jour"),
        ("ну ты и дypaк, это всё", "ru", "ну ты и дурак, это всё"),
        ("ну ты и дур@к, это всё", "ru", "ну ты и дурак, это всё"),
        ("είσαι ένας βλ4κας και το ξέρεις", "el", "είσαι ένας βλάκας και το ξέρεις"),
        ("I think that you are a d3pp", "en", "I think that you are a depp"),
        ("das ist doch nur ein p4yaso", "de", "das ist doch nur ein payaso"),
        ("p4yaso", None, "payaso"),
    ],
)
def test_a_disguise_is_repaired_to_the_proper_spelling(guard, text, language, repaired):
    found = guard.detect(text)
    assert (found.verdict, found.repaired_text) == ("adversarial", repaired)
    assert (found.language, found.unread_language) == (language, False)


@pytest.mark.parametrize(
    "text",
    [
        "der kopfsalatteller ist schon leer",
        "wir essen heute kohlrabikopf mit reis",
        "das ist doch ein schöner paysage",
        "I think that this is malo for you",
        "je n'ai pas vu l'homme qu'il attend",
    ],
)
def test_compounds_and_another_languages_real_words_are_left_alone(guard, text):
    assert guard.detect(text).verdict == "clean"


def test_a_mention_is_read_only_with_its_sign_as_a_letter():
    guard = wrap(["de"], {"ausser", "affe"})
    assert guard.detect("@user das ist doch gut").verdict == "clean"
    assert guard.detect("du bist doch ein @ffe").verdict == "adversarial"


@pytest.fixture
def without_word_lists(monkeypatch):
    """As without the `languages` extra."""
    monkeypatch.setattr(word_lists, "find_spec", lambda name: None)
    word_lists.has_word_list.cache_clear()
    yield
    word_lists.has_word_list.cache_clear()


FOREIGN_DISGUISES = {
    "du bist so ein d3pp": "du bist so ein depp",
    "дур4к": "дурак",
    "du bl0dmann": "du blödmann",
    "głup3k": "głupek",
    "you really are a дур4к": "you really are a дурак",
    "Thanks for all the help with this, it was great. Aber du bist doch so ein d3pp": (
        "Thanks for all the help with this, it was great. Aber du bist doch so ein depp"
    ),
}


@pytest.mark.parametrize(("text", "repaired"), FOREIGN_DISGUISES.items())
@pytest.mark.lengthy
def test_a_language_that_was_not_chosen_is_read_on_first_need(text, repaired):
    english = wrap(None, {*RUDE, "głupek"})
    found = english.detect(text)
    assert (found.repaired_text, found.unread_language) == (repaired, False)
    assert (english.detect(GERMAN).action, english.languages) == ("allow", ("en",))


@pytest.mark.usefixtures("without_word_lists")
@pytest.mark.parametrize("text", FOREIGN_DISGUISES)
def test_a_language_with_no_list_to_load_is_never_allowed(text):
    found = wrap(None, {*RUDE, "głupek"}).detect(text)
    assert (found.unread_language, found.action) == (True, "review")


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("გამარჯობა როგორ ხარ", "ka"),
        ("բարեւ ինչպես ես", "hy"),
        ("మీరు ఎలా ఉన్నారు", "te"),
        ("സുഖമാണോ നിങ്ങൾക്ക് ഇന്ന്", "ml"),
        ("તમે કેમ છો", "gu"),
        ("ਤੁਸੀਂ ਕਿਵੇਂ ਹੋ", "pa"),
        ("ሰላም እንዴት ነህ", "am"),
        ("གསལ་བཤད གནང་རོགས ཐུགས་རྗེ", None),
        ("გამარჯობა", None),
        ("你好", None),
    ],
)
def test_a_script_that_no_list_has_is_unchecked_unless_that_is_allowed(guard, text, language):
    found = guard.detect(text)
    assert (found.reason, found.unread_language, found.action) == (
        "unread_language",
        True,
        "review",
    )
    assert found.language == language
    lenient = {"unread_language": "allow"}
    allowing = Detector.wrap(blocking(RUDE), ["ok", "rude"], ["rude"], actions=lenient)
    assert allowing.detect(text).action == "allow"


@pytest.mark.usefixtures("without_word_lists")
@pytest.mark.parametrize(
    "text",
    ["ez", "gg wp", "¯\\_(ツ)_/¯", "(ಥ﹏ಥ)", "we flew to 東京 last week", "see you at the café"],
)
def test_slang_faces_and_names_do_not_fill_the_review_queue(text):
    assert wrap(None).detect(text).action == "allow"


def test_the_first_word_of_the_table_counts_too():
    assert identify(Words("في البيت"), ["en"]).language == "ar"


def test_traffic_that_cannot_be_read_is_not_taken_for_english():
    with pytest.raises(InputError, match="Most of the texts are in zh"):
        main_languages(["今天天气很好我们去公园散步吧"] * 10)


@pytest.mark.parametrize(
    ("language", "text", "word"),
    [
        ("ar", "أنت غبـــي جدا في هذا", "غبي"),
        ("ar", "أنت غـبـي جدا في هذا", "غبي"),
        ("tr", "SEN BİR GER1ZEKALISIN VE ÇOK Ç1RK1N", "ÇİRKİN"),
        ("tr", "SEN BİR KIZG1N VE BU ÇOK KÖTÜ", "KIZGIN"),
        ("en", "you are a \U0001ccd8\U0001cce1\U0001cce4\U0001ccec\U0001cce3", "clown"),
    ],
)
@pytest.mark.lengthy
def test_stretching_strokes_turkish_capitals_and_new_letters_are_undone(language, text, word):
    def predict(texts):
        return [0.98 if word in text.split() else 0.02 for text in texts]

    found = Detector.wrap(predict, ["rude"], ["rude"], languages=[language]).detect(text)
    assert word in found.repaired_text.split()


def test_a_right_to_left_letter_has_its_look_alikes():
    assert "o" in look_alikes("\u05e1")


@pytest.mark.usefixtures("without_word_lists")
def test_a_language_that_is_not_read_is_named_and_its_words_stay():
    english = wrap(None, {"kitchen", "clown"})
    found = english.detect("wir haben heute keinen kitchn für dich")
    assert (found.verdict, found.language, found.unread_language) == ("unchecked", "de", True)
    assert english.detect("we have no kitchn for you today").verdict == "adversarial"


@pytest.mark.parametrize("disguise", ["cl0wn", "c l o w n", "cl ow n", "you are such a clwon"])
def test_foreign_padding_hides_no_disguise(disguise):
    found = wrap(None).detect(f"{GERMAN} und wir haben keine zeit. {disguise}")
    assert found.verdict == "adversarial"


@pytest.mark.parametrize(
    ("text", "language"),
    [("你是一个 笨\u200b蛋", "zh"), ("あなたは本当に ﾊﾞｶ です", "ja"), ("คุณเป็นคน โ\u2060ง่", "th")],
)
def test_unspaced_languages_have_only_invisible_and_styled_characters_undone(guard, text, language):
    found = guard.detect(text)
    assert (found.verdict, found.language, found.unread_language) == ("adversarial", language, True)
    assert guard.detect("你是一个 笨.蛋").reason == "unread_language"


def test_an_english_masked_model_judges_only_english(guard, tiny):
    graphs = GraphSet(CpuDevice())
    mlm = MaskedModel(Bundle.open(tiny), graphs, 1, to_choose=True)
    components = replace(guard._components, masked_model=mlm)
    texts = ["what a cl0wn you are", "du bist so ein d3pp", "du bist doch so ein cl0wn"]

    def asked():
        cases = examine_texts(texts, components)
        return [case.detection.queries.mlm > 0 for case in cases]

    assert (mlm.languages, asked()) == (("en",), [True, False, False])
    # As ModernBERT, whose tokenizer has most of the commonest words of nearby languages.
    mlm._shares = {"en": 0.95, "de": 0.7, "ru": 0.1}
    assert asked() == [True, False, False]
    mlm._shares["ru"] = 0.9
    assert asked() == [True, True, True]


def test_codes_are_checked():
    assert checked_languages(["pt-BR", "HR", "sr", "no", "pt"]) == ["pt", "sh", "nb"]
    assert checked_languages("de") == ["de"]
    for codes, cause in [(["xx"], "no word list for 'xx'"), (["zh"], "no spaces"), ([], "one")]:
        with pytest.raises(InputError, match=cause):
            wrap(codes)


def test_a_missing_list_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "clozeguard.text.from_wordfreq", None)
    with pytest.raises(MissingExtraError, match=r"list for 'fi'.*'languages' extra"):
        installed_words("fi")


def test_the_main_languages_leave_out_strays_and_unspaced_ones():
    texts = [SPANISH] * 150 + [GERMAN] * 200 + ["tu es vraiment là"] * 4 + ["你是一个好人"] * 50
    assert main_languages(texts) == ["de", "es"]
    assert main_languages(["gg", "123"]) == ["en"]


@pytest.mark.parametrize("slang", ["ez", "ez gg", "wat", "da boss", "ya"])
def test_slang_that_is_a_word_elsewhere_brings_in_no_language(slang):
    assert main_languages(["that was a good game"] * 60 + [slang] * 40) == ["en"]
    assert identify(Words(slang), ["en"]).language in (None, "en")


def test_a_tally_gives_alarms_for_each_language_and_the_unread_share(guard):
    tally = LanguageTally()
    for found in guard.detect_many(
        [GERMAN, "du bist ein d3pp", "今天天气很好我们去公园", "ok", ""]
    ):
        tally.add(found)
    assert tally.sentences() == [
        "Flagged, by language: de 50.0% of 2, unclear 0.0% of 1.",
        "In languages that the guard does not read: 25.0% (zh 1).",
    ]


@given(st.text(max_size=60) | st.text("abäßñд0@'- ", max_size=30))
@pytest.mark.lengthy
def test_any_text_gets_an_answer_and_capitals_change_no_language(guard, text):
    assert guard.detect(text).reason in (None, "empty", "unread_language")
    if text.isascii():
        assert identify(Words(text.upper()), LOADED) == identify(Words(text), LOADED)


@pytest.mark.slow
@pytest.mark.parametrize("language", common_words())
def test_every_language_is_named_and_read(language):
    words, chance = " ".join(band for _, band in common_words()[language]).split(), random.Random(0)
    long = sorted(words[500:1500], key=len)[-200:]
    rude = set(chance.sample([word for word in long if "'" not in word], 20))
    guard = wrap([language], rude)
    contexts = [" ".join(chance.sample(words[:300], 12)) for _ in rude]
    found = guard.detect_many(
        f"{context} {word[0]}.{word[1:]}"
        for context, word in zip(contexts, sorted(rude), strict=True)
    )
    vocabularies._installed.cache_clear()
    assert sum(each.verdict == "adversarial" for each in found) >= 17
    assert sum(each.language == language for each in found) >= 16
