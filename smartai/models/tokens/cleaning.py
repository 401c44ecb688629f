"""The cleaning of posts in the opioid risk paper. It drops doses and negation, so it is never a default."""

import re
from functools import lru_cache

_SHORTHAND = {
    **dict.fromkeys(("u", "ur", "im", "ive", "dont", "cant", "bc", "cuz", "ll", "ve", "don", "didn", "doesn"), ""),
    **dict.fromkeys(("lol", "lmao", "smh", "http", "https", "www", "com", "amp", "br"), ""),
    **{"idk": "know", "tbh": "honest", "rn": "now", "ppl": "people", "pls": "please", "wanna": "want", "gonna": "go"},
}
_ENDINGS = ((r"(?<=\w\w)ies$", "y"), (r"(?<=\w\w[^sui])s$", ""), (r"(?<=\w{4})(ing|ed)$", ""))


@lru_cache(1 << 16)
def cleaned(word: str) -> str:
    """A word's root in lower case, or nothing for a number, a mark or a stop word."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    word = re.sub(r"(.)\1\1+", r"\1", re.split("['’]", word.lower())[0])
    word = _SHORTHAND.get(word, word)
    if not word.isalpha() or len(word) < 2 or word in ENGLISH_STOP_WORDS:
        return ""
    for ending, root in _ENDINGS:
        word = re.sub(ending, root, word)
    return word
