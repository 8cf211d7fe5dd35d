"""What is stored: a bundle and its calibrations."""

from clozeguard.bundle.calibration import (
    Calibration,
    Evidence,
    OwnWords,
    Parameters,
    Scored,
    Settings,
    calibration_path,
    load_calibration,
    save_calibration,
)
from clozeguard.bundle.default import (
    DEFAULT_MLM,
    DEFAULT_VICTIM,
    MULTILINGUAL_MLM,
    export_in_subprocess,
    open_bundle,
)
from clozeguard.bundle.guard_parts import LogisticHead, portable_parts, sigmoid
from clozeguard.bundle.heads import HeadChoice, HeadType, Thresholds
from clozeguard.bundle.manifest import (
    LEXICON,
    MANIFEST,
    MLM_TOKENIZER,
    VICTIM_TOKENIZER,
    Bundle,
    Graphs,
    PairSide,
    Role,
    Side,
    Source,
    VictimSpec,
)
from clozeguard.bundle.margin_classifier import Scorer
from clozeguard.bundle.storage import file_digest, read_record, write_record, write_whole, writing
from clozeguard.bundle.swap_search import WORD_TRAITS, portable_search
from clozeguard.bundle.thesaurus import THESAURUS, Thesaurus, read_thesaurus
from clozeguard.bundle.word_list import (
    ENGLISH,
    WORD_LIST,
    checked_languages,
    installed_word_list,
    with_word_lists,
)
