"""Examples of translation, made by rule."""

import numpy as np

from layerwright_resources.examples.base import Columns, Example, as_csv

_ENGLISH = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_ENGLISH_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_FRENCH = "zéro un deux trois quatre cinq six sept huit neuf dix onze douze treize quatorze quinze seize"
_FRENCH_TENS = "dix vingt trente quarante cinquante soixante"


def _english(number: int) -> str:
    for unit, name, joint in ((1000, "thousand", " "), (100, "hundred", " and ")):
        if number >= unit:
            count, rest = divmod(number, unit)
            return f"{_english(count)} {name}" + (joint + _english(rest) if rest else "")
    if number < 20:
        return _ENGLISH.split()[number]
    tens, rest = divmod(number, 10)
    return _ENGLISH_TENS.split()[tens - 2] + (f"-{_english(rest)}" if rest else "")


def _french(number: int) -> str:
    """Seventy is sixty-ten, and ninety-seven four-twenty-ten-seven."""
    for unit, name in ((1000, "mille"), (100, "cent")):
        if number >= unit:
            count, rest = divmod(number, unit)
            first = f"{_french(count)} {name}" if count > 1 else name
            return f"{first} {_french(rest)}" if rest else first + "s" * (count > 1 and unit == 100)
    if number < 17:
        return _FRENCH.split()[number]
    if number >= 80:
        return f"quatre-vingt-{_french(number - 80)}" if number > 80 else "quatre-vingts"
    tens = min(number // 10, 6)
    first, rest = _FRENCH_TENS.split()[tens - 1], number - 10 * tens
    return f"{first}{' et ' if rest in (1, 11) else '-'}{_french(rest)}" if rest else first


def numbers_in_words(count: int = 2500) -> Columns:
    """Small numbers are likelier, so that short phrases are learned too."""
    weights = 1 / (np.arange(10_000) + 100)
    numbers = np.random.default_rng(0).choice(len(weights), count, replace=False, p=weights / weights.sum()).tolist()
    return {"english": np.array(list(map(_english, numbers))), "french": np.array(list(map(_french, numbers)))}


EXAMPLES = (
    Example(
        "Numbers in French",
        "Translation: numbers in words, from English.",
        "translate",
        as_csv(numbers_in_words),
        "translation",
    ),
)
