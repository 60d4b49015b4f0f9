"""Text as token ids and back again."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, model_validator

from layerwright.core.errors import DataError, FileError
from layerwright.core.files import MAX_JSON_BYTES, PathLike, reading, replacing
from layerwright.core.shapes import power_of_two_above
from layerwright.data.variables import Fitted

if TYPE_CHECKING:
    import tokenizers

SMALLEST_VOCABULARY = 259
"""Every byte, and the marks for padding, start and end."""

# Learned tokenizers use the first name of each.
_MARKS = {
    "padding_id": ("<pad>", "[PAD]", "<|pad|>"),
    "start_id": ("<s>", "[CLS]", "<bos>", "<|begin_of_text|>", "<|endoftext|>"),
    "end_id": ("</s>", "[SEP]", "<eos>", "<|end_of_text|>", "<|endoftext|>"),
}
_UNFINISHED = "\N{REPLACEMENT CHARACTER}"
_LONGEST_CHARACTER = 4
_TEXTS_AT_ONCE = 4096
_SHORTEST_BUCKET = 8


class Tokenizer(Fitted):
    """A tokenizer of the `tokenizers` library, with the ids that mark padding and the start and end of a text."""

    definition: str = Field(repr=False)
    """The content of a tokenizer.json."""
    padding_id: int | None = Field(None, ge=0)
    start_id: int | None = Field(None, ge=0)
    end_id: int | None = Field(None, ge=0)
    chat_template: str | None = Field(None, repr=False)
    """The Jinja template with which an instruction-tuned model lays out a conversation."""

    @classmethod
    def learn(cls, texts: Iterable[str], size: int, *, sentences: bool = False, lower_case: bool = False) -> Self:
        """Byte-level BPE of at most `size` tokens, which gives back any text exactly, unless it is `lower_case`.

        With `sentences`, the first word of a text has the same tokens as it has after a space.
        """
        from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

        engine = Tokenizer(models.BPE())
        folding = [normalizers.NFKC(), normalizers.Lowercase()] if lower_case else []
        engine.normalizer = normalizers.Sequence(folding + ([normalizers.Prepend(" ")] if sentences else []))
        engine.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        engine.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", int(sentences), 0)])
        trainer = trainers.BpeTrainer(
            vocab_size=size,
            min_frequency=2,
            show_progress=False,
            special_tokens=[names[0] for names in _MARKS.values()],
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            max_token_length=32,
        )
        engine.train_from_iterator(map(well_formed, texts), trainer)
        return cls.of(engine.to_str())

    @classmethod
    def of(cls, definition: str, *, chat_template: str | None = None, **marks: int | None) -> Self:
        """From the content of a tokenizer.json. Marks that aren't given are found by their usual names."""
        engine = _engine(definition, False)
        special = {token.content: index for index, token in engine.get_added_tokens_decoder().items() if token.special}
        usual = {mark: next((special[n] for n in names if n in special), None) for mark, names in _MARKS.items()}
        return cls(definition=definition, chat_template=chat_template, **usual | marks)

    @classmethod
    def read(cls, path: PathLike, *, chat_template: str | None = None, **marks: int | None) -> Self:
        """From a tokenizer.json, as `of`."""
        with reading(path):
            if Path(path).stat().st_size > MAX_JSON_BYTES:
                raise FileError(f"{path} is above the limit of {MAX_JSON_BYTES // 2**20} MiB for a tokenizer.")
            content = Path(path).read_bytes()
        try:
            return cls.of(content.decode("utf-8-sig"), chat_template=chat_template, **marks)
        except ValueError as error:
            raise FileError(f"{path} isn't a usable tokenizer.json: {error}") from None

    def write(self, path: PathLike) -> None:
        """Writes a tokenizer.json."""
        with replacing(path) as temporary:
            temporary.write_bytes(_engine(self.definition, False).to_str(pretty=True).encode())

    def with_padding(self) -> Self:
        """With a token for padding, which is added at the end if there is none."""
        from tokenizers import Tokenizer

        if self.padding_id is not None:
            return self
        engine, name = Tokenizer.from_str(self.definition), _MARKS["padding_id"][0]
        engine.add_special_tokens([name])
        changes = {"definition": engine.to_str(), "padding_id": engine.token_to_id(name)}
        return self.model_validate(self.model_dump() | changes)

    @model_validator(mode="after")
    def _check_marks(self) -> Self:
        if max(self.padding_id or 0, self.start_id or 0, self.end_id or 0) >= self.size:
            raise DataError("The tokenizer lacks tokens that it needs.")
        return self

    @cached_property
    def size(self) -> int:
        """One more than the highest id."""
        return max(_engine(self.definition, False).get_vocab().values(), default=-1) + 1

    def vocabulary(self) -> list[str]:
        """The token of each id, as the tokenizer.json spells it; '' where an id is unused."""
        engine = _engine(self.definition, False)
        return [engine.id_to_token(index) or "" for index in range(self.size)]

    def pieces(self, ids: Iterable[int]) -> list[str]:
        """The text of each token, for people to read. A part of a character is shown as the vocabulary spells it."""
        engine = _engine(self.definition, False)

        def piece(index: int) -> str:
            # The second of two is decoded as in the middle of a text, with its space.
            text = engine.decode([index] * 2, False)[len(engine.decode([index], False)) :]
            return (engine.id_to_token(index) or "") if _UNFINISHED in text or not text else text

        return [piece(int(index)) for index in ids]

    def encode(self, text: str, *, framed: bool = False, markup: bool = False) -> np.ndarray:
        """The int32 ids of one text. See `encode_all`."""
        return self.encode_all([text], framed=framed, markup=markup)[0]

    def encode_all(self, texts: Sequence[str], *, framed: bool = False, markup: bool = False) -> list[np.ndarray]:
        """The int32 ids of each text.

        `framed` adds what the tokenizer itself puts around a text, such as BERT's [CLS] and [SEP]; learned ones add
        nothing. The name of a special token in a text is plain text, unless the text is `markup`.
        """
        engine, ids = _engine(self.definition, markup), []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            some = [well_formed(text) for text in texts[start : start + _TEXTS_AT_ONCE]]
            try:
                encodings = engine.encode_batch_fast(some, add_special_tokens=framed)
            except Exception as error:  # The library raises nothing narrower.
                raise DataError(f"The tokenizer can't encode this text: {error}.") from None
            ids += [np.array(encoding.ids, np.int32) for encoding in encodings]
        return ids

    def decode(self, ids: Iterable[int]) -> str:
        """The text of some ids, without special tokens."""
        return str(_engine(self.definition, False).decode([int(index) for index in ids]))

    def stream(self, ids: Iterable[int], after: Sequence[int] | np.ndarray = ()) -> Iterator[str]:
        """Decodes ids as they come, in pieces of whole characters. They continue the ids `after`, if any."""
        before, waiting = list(after[-_LONGEST_CHARACTER:]), list[int]()

        def news() -> str:
            return self.decode(before + waiting)[len(self.decode(before)) :]

        for index in ids:
            waiting.append(index)
            if (text := news()) and not text.endswith(_UNFINISHED):
                yield text
                before, waiting = waiting, []
        if text := news():
            yield text


@lru_cache(maxsize=8)
def _engine(definition: str, markup: bool) -> "tokenizers.Tokenizer":
    from tokenizers import Tokenizer, models

    try:
        engine = Tokenizer.from_str(definition)
    except Exception as error:  # The library raises nothing narrower.
        raise DataError(f"The tokenizer can't be read: {error}.") from None
    engine.no_padding()
    engine.no_truncation()
    engine.encode_special_tokens = not markup
    if isinstance(engine.model, models.BPE):
        engine.model.dropout = None
    return engine


def well_formed(text: str) -> str:
    """Text that UTF-8 can hold. Bytes that a locale couldn't decode, as in a command's arguments, are read as UTF-8."""
    if text.isascii():
        return text
    escaped = re.sub("[\ud800-\udc7f\udd00-\udfff]", _UNFINISHED, text)
    return escaped.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def bucket_length(length: int, longest: int) -> int:
    """The first of 8, 12, 16, 24, 32, 48... that holds `length`, up to `longest`. Each length costs a compiled plan."""
    length = max(length, _SHORTEST_BUCKET)
    power = power_of_two_above(length)
    return min(longest, power * 3 // 4 if length <= power * 3 // 4 else power)


def padded(sequences: Sequence[np.ndarray], length: int, fill: int) -> np.ndarray:
    """An int32 row for each sequence, cut or filled at its end to `length`."""
    rows = np.full((len(sequences), length), fill, np.int32)
    for row, sequence in zip(rows, sequences, strict=True):
        row[: len(sequence)] = sequence[:length]
    return rows
