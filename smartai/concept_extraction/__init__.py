"""The one text engine: tokens, terms, sentences, sections, cues and assertion."""
