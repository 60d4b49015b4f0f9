"""Scores of translations, and the simple ways to translate that a network has to beat."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from layerwright.core.shapes import ceil_div
from layerwright.tasks.results import Scores

_WORD = re.compile(r"\w[\w']{0,40}")
_LEXICON_WORDS = 5000
_LEXICON_PAIRS = 50_000


def chrf(translations: Sequence[str], references: Sequence[str]) -> float:
    from sacrebleu import CHRF

    return float(CHRF().corpus_score(translations, [references]).score)


def translation_scores(versions: Iterable[Sequence[str]], references: Sequence[str]) -> list[Scores]:
    """Of several translations of the same texts, with the references taken apart just once."""
    from sacrebleu import BLEU, CHRF

    metrics = {"chrf": CHRF(references=[references]), "bleu": BLEU(force=True, references=[references])}
    return [
        {
            **{name: float(metric.corpus_score(translations, None).score) for name, metric in metrics.items()},
            "exact_match": float(np.mean(list(map(str.__eq__, translations, references)))),
        }
        for translations in versions
    ]


def fit_lexicon(sources: Sequence[str], targets: Sequence[str]) -> dict[str, str]:
    """For each common word, the one on the other side that most often comes with it, by Dice's coefficient."""
    from sklearn.feature_extraction.text import CountVectorizer

    step, words, present = ceil_div(len(sources), _LEXICON_PAIRS), [], []
    for side in (sources[::step], targets[::step]):
        if not any(map(_WORD.search, side)):
            return {}
        counter = CountVectorizer(
            lowercase=False, token_pattern=_WORD.pattern, binary=True, max_features=_LEXICON_WORDS
        )
        present.append(counter.fit_transform(side))
        words.append(counter.get_feature_names_out())
    together, counts = (present[0].T @ present[1]).tocoo(), [np.ravel(each.sum(0)) for each in present]
    together.data = together.data / (counts[0][together.row] + counts[1][together.col])
    return dict(zip(words[0], words[1][np.ravel(together.argmax(1))], strict=True))


def word_by_word(lexicon: Mapping[str, str], texts: Sequence[str]) -> list[str]:
    return [_WORD.sub(lambda word: lexicon.get(word[0], word[0]), text) for text in texts]
