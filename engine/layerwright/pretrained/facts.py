"""How a pretrained model expects its images or text."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from layerwright.core.errors import FileError
from layerwright.pretrained.config import Config, Id, read_text

_SPECIAL_TOKENS = ("bos_token", "eos_token", "pad_token", "unk_token", "cls_token", "sep_token")


@dataclass(frozen=True)
class ImageFacts:
    size: tuple[int, int]
    """Height and width."""
    crop: float
    """An image is resized until its middle, of this share of the shorter side, has that size."""
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    """Of each channel, for values from 0 to 1. The graph's scaling layer applies them."""
    interpolation: str
    labels: tuple[str, ...]
    """The classes' names, or their numbers if the model has none."""


@dataclass(frozen=True)
class TextFacts:
    tokenizer: str = field(repr=False)
    """The text of tokenizer.json."""
    context: int
    """The most tokens that the model reads at once."""
    vocabulary: int
    bos_id: int | None
    eos_ids: tuple[int, ...]
    pad_id: int | None
    chat_template: str | None
    special_tokens: Mapping[str, str]
    """As a chat template names them, such as `eos_token`."""


def read_text_facts(config: Config, context: int) -> TextFacts:
    from tokenizers import Tokenizer

    path, vocabulary = config.path.with_name("tokenizer.json"), config.get("vocab_size", int)
    if not path.is_file():
        raise FileError(f"{path} is missing. With transformers, a tokenizer's save_pretrained writes it.")
    text = read_text(path)
    try:
        tokenizer = Tokenizer.from_str(text)
    except Exception as error:  # the library raises nothing narrower
        raise FileError(f"{path} is damaged: {error}.") from None
    settings = config.beside("tokenizer_config.json")
    special = _special_tokens(config.beside("special_tokens_map.json")) | _special_tokens(settings)
    generation = config.beside("generation_config.json")

    def token_ids(role: str) -> tuple[int, ...]:
        ids = generation.get(f"{role}_token_id", Id | list[Id], config.get(f"{role}_token_id", int | list[int], []))
        return tuple(each for each in (ids if isinstance(ids, list) else [ids]) if 0 <= each < vocabulary)

    # Some configs give a padding id that their tokenizer uses for another token.
    pad_id = tokenizer.token_to_id(special["pad_token"]) if "pad_token" in special else None
    if (largest := max(tokenizer.get_vocab().values(), default=0)) >= vocabulary:
        raise FileError(f"{path} has ids up to {largest:,}, and the model's vocab_size is {vocabulary:,}.")
    return TextFacts(
        tokenizer=text,
        context=context,
        vocabulary=vocabulary,
        bos_id=next(iter(token_ids("bos")), None),
        eos_ids=token_ids("eos"),
        pad_id=next(iter(token_ids("pad")), None) if pad_id is None else pad_id,
        chat_template=_chat_template(settings),
        special_tokens=special,
    )


def _special_tokens(config: Config) -> dict[str, str]:
    tokens = {name: config.get(name, str | dict, "") for name in _SPECIAL_TOKENS}
    return {name: str(each.get("content")) if isinstance(each, dict) else each for name, each in tokens.items() if each}


def _chat_template(settings: Config) -> str | None:
    if (path := settings.path.with_name("chat_template.jinja")).is_file():
        return read_text(path)
    template = settings.get("chat_template", str | list[dict[str, str]], None)
    if isinstance(template, list):
        return next((each.get("template") for each in template if each.get("name") == "default"), None)
    return template
