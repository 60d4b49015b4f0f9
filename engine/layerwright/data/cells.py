"""What the text of one cell means: a number, a missing value, a truth value or a name."""

import re
import unicodedata
from decimal import Decimal
from math import isfinite
from typing import NamedTuple

from layerwright.data.options import DecimalMark

_MISSING = {"", "?", "n/a", "n.a.", "nan", "null", "<na>", "nat", "\\n"}
# Among names these can be real values: a region called NA, a garage of type None.
_MISSING_AMONG_NUMBERS = {"na", "none", "nil", "missing", "unknown", "n.d.", "nd", "-", "--", "–", "—", ".", ".."}
_SPREADSHEET_ERROR = re.compile(r"#(n/a|nv|[a-z/0]+!|name\?|#+)|err:\d+")
_TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "on", "wahr", "ja", "vrai", "oui", "verdadero", "sí"), "1"),
    **dict.fromkeys(("false", "f", "no", "n", "0", "off", "falsch", "nein", "faux", "non", "falso"), "0"),
}

_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR) ?)"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<currency>{_CURRENCY})? ?(?P<inner_sign>-?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]{0,400}[0-9])?\.?)(?P<exponent>[eE][-+]?[0-9]+)?(?P<last_sign>-?)"
    rf" ?(?P<unit>[%‰]|{_CURRENCY}|°?[^\W\d_]{{1,8}}[23]?(?:/[^\W\d_]{{1,4}}[23]?)?|°)?"
)
_DIGITS = {
    mark: re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}(?:[{group}' ][0-9]{{2,3}})*[{group}' ][0-9]{{3}})(?:[{dot}]([0-9]*))?"
    )
    for mark, dot, group in (("point", ".", ","), ("comma", ",", "."))
}
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]{1,25}(\.[0-9]{0,25})?")
_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b"))
_LOOKALIKES = str.maketrans("−–’", "--'")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Number(NamedTuple):
    """A cell's value under each decimal mark (None where it makes no sense), and its unit or currency."""

    point: float | None
    comma: float | None
    unit: str

    def value(self, mark: DecimalMark) -> float | None:
        return self.point if mark == "point" else self.comma


def tidy(text: str) -> str:
    """The text without surrounding space, invisible characters or the apostrophe that shields a formula."""
    text = unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_STARTS) else text


def is_missing(text: str, *, among_numbers: bool) -> bool:
    word = text.strip().lower()
    return (
        word in _MISSING
        or (among_numbers and word in _MISSING_AMONG_NUMBERS)
        or bool(_SPREADSHEET_ERROR.fullmatch(word))
    )


def parse_number(text: str) -> Number | None:
    """Reads `1,234.5`, `1 234,5 €`, `(12)`, `7%` and `3.5 mm`."""
    text = text.strip() if text.isascii() else tidy(unicodedata.normalize("NFKC", text)).translate(_LOOKALIKES)
    bracketed = text.startswith("(") and text.endswith(")")
    match = _NUMBER.fullmatch(text[1:-1] if bracketed else text)
    if match is None:
        return None
    negative = bracketed or "-" in (match["sign"], match["inner_sign"], match["last_sign"])
    values: list[float | None] = []
    for pattern in _DIGITS.values():
        if parts := pattern.fullmatch(match["digits"]):
            whole = parts[1] if parts[1].isdigit() else re.sub("[^0-9]", "", parts[1])
            value = float(f"{'-' * negative}{whole}.{parts[2] or 0}{match['exponent'] or ''}")
            values.append(value if isfinite(value) else None)
        else:
            values.append(None)
    if values == [None, None]:
        return None
    return Number(values[0], values[1], (match["currency"] or match["unit"] or "").strip())


def loose_value(text: str) -> str:
    """The same for spellings of one category: `Male` and `male.`, or `060`, `60` and `60.0`."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if _PLAIN_NUMBER.fullmatch(text):
        return format(Decimal(text).normalize(), "f")
    return text.removesuffix(".") or text


def truth_value(text: str) -> str | None:
    """'1' or '0' for any spelling of true or false."""
    return _TRUTH.get(loose_value(text))


def loose_name(name: str) -> str:
    """The same for spellings of one column name: `Body mass (g)` and `body_mass_g`."""
    return re.sub(r"[\s_.()\[\]-]", "", unicodedata.normalize("NFKC", name).casefold()) or name
