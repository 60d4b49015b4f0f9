"""The commands for models of text."""

import sys
from pathlib import Path
from typing import Annotated

from layerwright.cli.options import Device, InferencePrecision, ModelFolder, Threads, app, flag, valued
from layerwright.cli.progress import notices
from layerwright.core.errors import DataError, FileError


@app.command()
def generate(
    model: ModelFolder,
    prompt: Annotated[str, valued("TEXT", "The text to continue, translate or classify.")] = "",
    max_tokens: Annotated[int | None, valued("N", "The most tokens to generate.")] = None,
    temperature: Annotated[float | None, valued("T", "Lower is more predictable; 0 takes the likeliest.")] = None,
    top_k: Annotated[int | None, valued("N", "Draw only from this many of the likeliest tokens.")] = None,
    top_p: Annotated[float | None, valued("P", "Draw only from the likeliest tokens that add up to this.")] = None,
    repetition_penalty: Annotated[float | None, valued("R", "Above 1, repeating a token is less likely.")] = None,
    seed: Annotated[int | None, valued("N", "Makes the draws repeatable.")] = None,
    chat: Annotated[bool, flag("--chat", "Ask an instruction-tuned model, in its chat template.")] = False,
    device: Device = "auto",
    precision: InferencePrecision = "auto",
    threads: Threads = None,
) -> None:
    """Print a model's answer to a text, as it is generated."""
    from layerwright.model import load

    sampling = {
        "max_tokens": max_tokens,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "repetition_penalty": repetition_penalty,
        "seed": seed,
        "chat": chat or None,
    }
    with notices():
        loaded = load(model, device, precision, threads)
        for piece in loaded.stream(prompt, **{name: value for name, value in sampling.items() if value is not None}):
            print(piece, end="", flush=True)
    print()


@app.command()
def tokenizer(
    model: ModelFolder,
    text: Annotated[str | None, valued("TEXT", "Print the tokens of this text, not the vocabulary.", "--text")] = None,
    out: Annotated[Path | None, valued("FILE.json", "Write the tokenizer, as train's --tokenizer takes it.")] = None,
    overwrite: Annotated[bool, flag("--overwrite", "Replace the file at --out.")] = False,
) -> None:
    """Print a model's vocabulary, or write its tokenizer.json."""
    from layerwright.data.outputs import check_output
    from layerwright.model import load

    if out is not None:
        check_output(out, (".json",), model / "model.json")
        if out.exists() and not overwrite:
            raise FileError(f"{out} exists. Choose another name, or replace it with --overwrite.")
    found = load(model, "cpu").tokenizer
    if found is None:
        raise DataError(f"The model {model} doesn't read text, so it has no tokenizer.")
    if out is not None:
        found.write(out)
        print(f"Wrote the tokenizer to {out}", file=sys.stdout if text is None else sys.stderr)
    if out is None or text is not None:
        ids = range(found.size) if text is None else found.encode(text)
        for index, piece in zip(ids, found.pieces(ids), strict=True):
            print(f"{index}\t{piece!r}")
