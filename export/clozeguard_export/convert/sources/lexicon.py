"""The words that the engine respells typos to."""

from tokenizers import Tokenizer


def whole_words(*tokenizers: Tokenizer) -> list[str]:
    """Those that a tokenizer keeps in one piece, in lower case.

    Vocabularies are built by frequency, so the order of ids puts the commonest first.
    """
    words: list[str] = []
    for tokenizer in tokenizers:
        tokens = tokenizer.decode_batch([[id_] for id_ in range(tokenizer.get_vocab_size())])
        alphabetic = [token.strip() for token in tokens if token.strip().isalpha()]
        # After a space, which tells a word from the tail of one.
        spaced = [f" {token}" for token in alphabetic]
        encoded = tokenizer.encode_batch(spaced, add_special_tokens=False)
        words += [
            token.lower()
            for token, encoding in zip(alphabetic, encoded, strict=True)
            if len(encoding.ids) == 1
        ]
    return list(dict.fromkeys(words))
