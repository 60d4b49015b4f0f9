"""Models that read token ids. The tokenizer that goes beside the file gives just the ids that they take."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from layerwright.core.shapes import MAX_ELEMENTS
from layerwright.exporting.computation import Output, Sizes, Trial
from layerwright.exporting.ends.arrays import ArrayEnds
from layerwright.exporting.ends.labels import label_outputs, label_trial
from layerwright.ops import Tensor
from layerwright.tasks.labels import Labels

if TYPE_CHECKING:
    import tokenizers

_TRACED_BATCHES = 4


class _TextEnds(ArrayEnds):
    @property
    def names(self) -> Sequence[str]:
        return ["input_ids"]

    @property
    def facts(self) -> dict[str, Any]:
        marks = {name: getattr(self.fitted.tokenizer, name) for name in ("padding_id", "start_id", "end_id")}
        return super().facts | marks | {"max_length": self.most_tokens}

    @property
    def most_tokens(self) -> int:
        return next(iter(self.lengths.values()))

    def companions(self, varying: bool) -> dict[str, str]:
        import tokenizers

        tokenizer = tokenizers.Tokenizer.from_str(self.fitted.tokenizer.definition)
        tokenizer.enable_truncation(self.most_tokens)
        padding = self.fitted.tokenizer.padding_id or 0
        length = None if varying else self.most_tokens
        tokenizer.enable_padding(pad_id=padding, pad_token=tokenizer.id_to_token(padding), length=length)
        self.adjust(tokenizer)
        return {"tokenizer.json": tokenizer.to_str()}

    def adjust(self, tokenizer: "tokenizers.Tokenizer") -> None:
        """Builds in whatever else the task does to a text."""


def _strip(tokenizer: "tokenizers.Tokenizer") -> None:
    from tokenizers import normalizers

    own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
    tokenizer.normalizer = normalizers.Sequence([normalizers.Replace("\r\n", "\n"), normalizers.Strip(), *own])


def _frame(tokenizer: "tokenizers.Tokenizer", template: str, mark: int) -> None:
    from tokenizers.processors import TemplateProcessing

    special = {"id": "mark", "ids": [mark], "tokens": [tokenizer.id_to_token(mark)]}
    tokenizer.post_processor = TemplateProcessing(single=template, special_tokens=[special])


class TextClassificationEnds(_TextEnds):
    logits = True

    def adjust(self, tokenizer: "tokenizers.Tokenizer") -> None:
        _strip(tokenizer)

    def outputs(self, results: list[Tensor]) -> list[Output]:
        return label_outputs(results[0], self.fitted.target.levels)

    def trial(self, inputs: dict[str, np.ndarray], results: list[np.ndarray]) -> Trial:
        task, target = self.model.task, self.fitted.target
        assert isinstance(task, Labels)
        return label_trial(inputs, task.decode([target], results[0]), target.levels)


class TextEmbeddingEnds(_TextEnds):
    def outputs(self, results: list[Tensor]) -> list[Output]:
        return [Output("prediction", results[0])]


class _NextTokenEnds(_TextEnds):
    logits = True

    @property
    def lengths(self) -> Sizes:
        """No more steps than a tensor of their logits can hold."""
        most = MAX_ELEMENTS // (_TRACED_BATCHES * self.fitted.vocabulary)
        return {name: min(size, most) for name, size in super().lengths.items()}

    def outputs(self, results: list[Tensor]) -> list[Output]:
        return [Output("logits", results[0])]


class LanguageModelingEnds(_NextTokenEnds):
    @property
    def facts(self) -> dict[str, Any]:
        return super().facts | {"stop_ids": self.fitted.stop_ids}

    def adjust(self, tokenizer: "tokenizers.Tokenizer") -> None:
        tokenizer.enable_truncation(self.most_tokens, direction="left")
        if not self.fitted.pretrained:
            _frame(tokenizer, "mark $A", self.fitted.opening_id)


class TranslationEnds(_NextTokenEnds):
    @property
    def names(self) -> Sequence[str]:
        return ["input_ids", "decoder_input_ids"]

    @property
    def facts(self) -> dict[str, Any]:
        return super().facts | {"start_id": self.fitted.start_id}

    def adjust(self, tokenizer: "tokenizers.Tokenizer") -> None:
        _strip(tokenizer)
        _frame(tokenizer, "$A mark", self.fitted.end_id)
