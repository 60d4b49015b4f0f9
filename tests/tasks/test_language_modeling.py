"""Language modelling, from a text file to generated text."""

import json
import os
import subprocess
import sys
from collections import Counter
from math import log2

import numpy as np
import pytest
from scipy.special import log_softmax

import layerwright as lw
from layerwright.cli import main
from layerwright.core.errors import DataError, GraphError
from layerwright.pretrained import open_pretrained
from layerwright.tasks.texts.baselines import CharacterGrams
from layerwright.tasks.texts.running_text import token_bits
from layerwright_resources.examples.texts import write_fables
from tests.pretrained.checkpoints import change_json, write_gpt2, write_llama

PROMPTS = ["", "One morning", "Zażółć 你好 🙂", "</s>", "the fox " * 300]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fables")
    write_fables(folder / "fables.txt", 60)
    lw.train(folder / "fables.txt", out=folder / "model", max_length=32, epochs=8)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return lw.load(folder / "model")


def test_it_is_guessed_and_beats_counting(model, folder):
    scores = model.evaluate(folder / "fables.txt")
    bits = [each["bits_per_char"] for each in (scores.metrics, *scores.baselines.values())]
    assert list(scores.baselines) == ["trigram", "unigram"] and bits == sorted(bits)
    assert scores.scored_on == f"{len((folder / 'fables.txt').read_text()):,} characters"


@pytest.mark.parametrize("count", [1, 7, 32, 33, 56, 57, 100])
def test_each_token_is_scored_once_from_what_precedes_it(model, count):
    ids = np.random.default_rng(0).integers(259, size=count + 1).astype(np.int32)
    bits = token_bits(model.preprocessing, model.network, ids)
    assert len(bits) == count
    for place in {0, count // 2, count - 1}:
        start = max(place - 8, 0) // 24 * 24
        logits = model.network.predict(np.resize(ids[start : place + 1], (1, 32)))[0, place - start]
        assert bits[place] == pytest.approx(-log_softmax(logits)[ids[place + 1]] / np.log(2), rel=1e-3)


def test_bits_are_for_each_character_however_many_bytes_it_has(model, tmp_path):
    (tmp_path / "new.txt").write_text(text := "Zażółć 你好 🙂", "utf-16")
    bits = token_bits(model.preprocessing, model.network, model.preprocessing.encode([text]))
    assert model.evaluate(tmp_path / "new.txt").metrics["bits_per_char"] == pytest.approx(bits.sum() / 11)


def test_trigrams_agree_with_plain_counting():
    training, text = "\n\nabab 你abba", "\n\nabx你ab"
    triples, pairs = (Counter(training[i : i + n] for i in range(len(training) - 2)) for n in (3, 2))
    chances = [(triples[text[i : i + 3]] + 0.1) / (pairs[text[i : i + 2]] + 0.5) for i in range(len(text) - 2)]
    assert CharacterGrams.fit(training[2:], 3).bits(text[2:]) == pytest.approx(-sum(map(log2, chances)))


def test_the_end_is_held_out_and_changes_no_vocabulary(folder, tmp_path):
    project = lw.Project.from_data(folder / "fables.txt")
    prepared = project.prepare(table := project.read_table())
    cut = len(prepared.split.training)
    assert prepared.split.validation.tolist() == list(range(cut, table.row_count))
    (tmp_path / "other.txt").write_text("".join(table.passages[:cut]) + "quokka ran off\n" * (table.row_count - cut))
    other = lw.Project.from_data(tmp_path / "other.txt")
    assert other.prepare(other.read_table()).preprocessing == prepared.preprocessing


@pytest.mark.parametrize("prompt", PROMPTS)
def test_any_prompt_works_and_a_seed_repeats(model, prompt):
    text = model.generate(prompt, max_tokens=40, seed=1)
    assert text and text == "".join(model.stream(prompt, max_tokens=40, seed=1))
    assert model.generate(prompt, max_tokens=5, top_k=1) == model.generate(prompt, max_tokens=5, temperature=0)


def test_predict_finishes_each_line(model):
    expected = [model.generate(prompt, max_tokens=32, temperature=0).partition("\n")[0] for prompt in PROMPTS[1:3]]
    assert model.predict({"text": PROMPTS[1:3]})["prediction"].tolist() == expected


def test_a_network_that_sees_the_answers_is_refused(model, folder):
    network = model.network.copy()
    network.set("transformer_block_2", causal=False)
    with pytest.raises(GraphError, match="transformer_block_2"):
        lw.train(folder / "fables.txt", network=network)


def test_too_little_text_is_refused(tmp_path):
    (tmp_path / "short.txt").write_text("Too short.")
    with pytest.raises(DataError, match="10 characters"):
        lw.train(tmp_path / "short.txt", task="language_modeling")


def test_the_tokenizer_can_be_read_and_used_again(model, folder, tmp_path, capsys):
    saved, path = str(folder / "model"), str(tmp_path / "tokenizer.json")
    assert main(["tokenizer", saved]) == 0
    assert len(capsys.readouterr().out.splitlines()) == model.info()["vocabulary"]
    assert [main(["tokenizer", saved, "--out", out]) for out in (path, path, f"{saved}/model.json")] == [0, 2, 2]
    column = {"line": [f"quite another text, number {number}" for number in range(30)]}
    again = lw.train(column, tokenizer=path, max_length=32, epochs=1)
    assert again.tokenizer.vocabulary() == model.tokenizer.vocabulary()


def test_generate_works_in_a_locale_that_is_not_utf8(model, folder):
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    options = ["--prompt", PROMPTS[2], "--max-tokens", "20", "--seed", "3", "--top-p", "0.9"]
    command = [sys.executable, "-m", "layerwright", "generate", str(folder / "model"), *options]
    printed = subprocess.run(command, env=plain, capture_output=True, check=True).stdout
    expected = model.generate(PROMPTS[2], max_tokens=20, seed=3, top_p=0.9)
    assert printed.splitlines() == f"{expected}\n".encode().splitlines()


def test_bad_sampling_is_explained(folder, capsys):
    for options, cause in [(["--top-p", "2"], "top_p"), (["--chat"], "no chat template")]:
        assert main(["generate", str(folder / "model"), *options]) == 2
        assert cause in capsys.readouterr().err


def test_fine_tuning_starts_from_the_pretrained_weights(folder, tmp_path):
    write_gpt2(tmp_path)
    tuned = lw.train(folder / "fables.txt", pretrained=str(tmp_path), epochs=1)
    before, after = (
        each.parameters["embedding.weight"] for each in (open_pretrained(tmp_path).network(), tuned.network)
    )
    assert 0 < np.abs(after - before).max() < 0.02


def test_an_imported_model_chats_in_its_template(tmp_path, capsys):
    write_llama(source := tmp_path / "llama")
    template = "{{ bos_token }}Q: {{ messages[0].content }}{% if add_generation_prompt %} A:{% endif %}"
    change_json(source / "tokenizer_config.json", chat_template=template, bos_token="<s>")
    assert main(["import", str(source), "--out", str(tmp_path / "model")]) == 0
    fitted = lw.load(tmp_path / "model").preprocessing
    ids = fitted.prompt("{{ why }}", chat=True)
    assert ids[0] == 1 and fitted.tokenizer.decode(ids[1:]) == "Q: {{ why }} A:"
    capsys.readouterr()
    assert main(["info", str(tmp_path / "model"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["task"] == "language_modeling"
    assert main(["generate", str(tmp_path / "model"), "--chat", "--max-tokens", "4"]) == 0
