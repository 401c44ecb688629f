"""The cleaning of posts in the opioid risk paper. It drops doses and negation, so it is never a default."""

import re
from functools import lru_cache

_INFORMAL_STOP_WORDS = {"u", "ur", "im", "ive", "dont", "cant", "bc", "cuz", "lol", "lmao", "smh"}
_PARTS_OF_CONTRACTIONS = {"ll", "ve", "don", "didn", "doesn"}
_PARTS_OF_MARKUP = {"http", "https", "www", "com", "amp", "br"}
_DROPPED = _INFORMAL_STOP_WORDS | _PARTS_OF_CONTRACTIONS | _PARTS_OF_MARKUP
_SHORTHAND = {
    "idk": "know",
    "tbh": "honest",
    "rn": "now",
    "ppl": "people",
    "pls": "please",
    "wanna": "want",
    "gonna": "go",
}
_APOSTROPHE = re.compile("['’]")
_STRETCHED_LETTER = re.compile(r"(.)\1\1+")
# Each ending, in turn, and what replaces it.
_ENDINGS = (
    (re.compile(r"(?<=\w\w)ies$"), "y"),  # remedies
    (re.compile(r"(?<=\w\w[^sui])s$"), ""),  # pills, but not illness, virus or crisis
    (re.compile(r"(?<=\w{4})(ing|ed)$"), ""),  # snorting and snorted, but not using
)


@lru_cache(1 << 16)
def cleaned(word: str) -> str:
    """Return a word's root in lower case, or nothing for a number, a mark or a stop word.

    >>> [cleaned(word) for word in ("Loooove", "ppl", "remedies", "snorted", "using", "crisis", "don't", "30")]
    ['love', 'people', 'remedy', 'snort', 'using', 'crisis', '', '']
    """
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    before_apostrophe = _APOSTROPHE.split(word.lower())[0]
    word = _STRETCHED_LETTER.sub(r"\1", before_apostrophe)
    word = _SHORTHAND.get(word, word)
    if not word.isalpha() or len(word) < 2 or word in _DROPPED or word in ENGLISH_STOP_WORDS:
        return ""
    for ending, replacement in _ENDINGS:
        word = ending.sub(replacement, word)
    return word
