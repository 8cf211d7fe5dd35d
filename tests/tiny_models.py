"""Tiny models of the real architectures, with seeded random weights."""

import string

import torch
import transformers
from tokenizers import pre_tokenizers, processors

from clozeguard_export.convert.sources.samples import PARITY_TEXTS, RESCALING_TEXTS
from helpers import LABELS, WINDOW

_CORPUS = RESCALING_TEXTS + PARITY_TEXTS
_SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    # Large enough that a label depends on the words.
    "initializer_range": 0.2,
}
_DISENTANGLED = {
    "relative_attention": True,
    "pos_att_type": ["p2c", "c2p"],
    "position_biased_input": False,
    "pooler_hidden_size": 32,
}
# What sets each family's published models apart.
_TRAITS = {
    "albert": {"embedding_size": 16},
    "electra": {"embedding_size": 16},
    "deberta": _DISENTANGLED,
    "modernbert": {
        **dict.fromkeys(["bos_token_id", "cls_token_id", "eos_token_id", "sep_token_id"], 2),
        "local_attention": 8,
        "classifier_pooling": "mean",
    },
    "qwen3": {"num_key_value_heads": 1, "head_dim": 16},
    "deberta-v2": {
        **_DISENTANGLED,
        "position_buckets": 16,
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
    },
}


def word_piece_tokenizer():
    words = {word for text in _CORPUS for word in text.lower().split() if word.isalpha()}
    letters = string.ascii_lowercase + string.digits
    pieces = {*words, *letters, *string.punctuation, *(f"##{letter}" for letter in letters)}
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(pieces)]
    return transformers.BertTokenizer(vocab={token: id_ for id_, token in enumerate(tokens)})


def byte_level_tokenizer():
    words = sorted({word for text in _CORPUS for word in text.split() if word.isascii()})
    merges = {}
    for word in words:
        for length in range(min(len(word), 4)):
            merges["Ġ" + word[:length], word[length]] = None
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *alphabet, *map("".join, merges), "<mask>"]
    return transformers.RobertaTokenizer(
        vocab={token: id_ for id_, token in enumerate(tokens)},
        merges=list(merges),
        mask_token=transformers.AddedToken("<mask>", lstrip=True, special=True),
    )


def unigram_tokenizer(family):
    words = sorted({word for text in _CORPUS for word in text.lower().split() if word.isalpha()})
    letters = [*string.ascii_letters, *string.digits, *string.punctuation, "▁"]
    pieces = [(f"▁{word}", -2.0) for word in words] + [(letter, -5.0) for letter in letters]
    tokenizer, special = {
        "albert": (transformers.AlbertTokenizer, "<pad> <unk> [CLS] [SEP] [MASK]"),
        "deberta-v2": (transformers.DebertaV2Tokenizer, "[PAD] [CLS] [SEP] [UNK] [MASK]"),
        "xlm-roberta": (transformers.XLMRobertaTokenizer, "<s> <pad> </s> <unk> <mask>"),
    }[family]
    return tokenizer(vocab=[(token, 0.0) for token in special.split()] + pieces)


def decoder_tokenizer():
    """It adds no token, has none for padding, and would pad on the left."""
    backend = byte_level_tokenizer().backend_tokenizer
    backend.post_processor = processors.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, padding_side="left")


def tokenizer_of(family):
    if family in ("gpt2", "qwen3"):
        return decoder_tokenizer()
    if family in ("albert", "deberta-v2", "xlm-roberta"):
        return unigram_tokenizer(family)
    return byte_level_tokenizer() if family in ("roberta", "deberta") else word_piece_tokenizer()


def save_victim(folder, family="distilbert", **settings):
    settings = {"id2label": dict(enumerate(LABELS)), **settings}
    return _save(folder, transformers.AutoModelForSequenceClassification, family, settings)


def save_balanced_victim(folder, family, **settings):
    """Its logits average zero, so that its label changes with the words."""
    save_victim(folder, family, **settings)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    encoded = tokenizer_of(family)(
        RESCALING_TEXTS, padding=True, truncation=True, max_length=WINDOW, return_tensors="pt"
    )
    logits = model(encoded.input_ids, attention_mask=encoded.attention_mask).logits
    [output] = (part for part in model.modules() if getattr(part, "out_features", 0) == len(LABELS))
    output.bias.data -= logits.mean(0)
    model.save_pretrained(folder)
    return str(folder)


def save_masked_model(folder, family="roberta", **settings):
    return _save(folder, transformers.AutoModelForMaskedLM, family, settings)


def _save(folder, auto_class, family, settings):
    tokenizer = tokenizer_of(family)
    defaults = {
        "hidden_dim" if family == "distilbert" else "intermediate_size": 64,
        "max_position_embeddings": WINDOW + 2 if "roberta" in family else WINDOW,
        "vocab_size": len(tokenizer),
        **_TRAITS.get(family, {}),
    }
    config = transformers.AutoConfig.for_model(family, **{**_SIZES, **defaults, **settings})
    torch.manual_seed(0)
    model = auto_class.from_config(config)
    # Fresh biases are 0 and fresh norms are 1, which would hide a graph that drops either.
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
