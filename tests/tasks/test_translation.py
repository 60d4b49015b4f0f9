import json

import numpy as np
import pytest
import sacrebleu

import layerwright as lw
from layerwright.core.errors import DataError, FileError, GraphError
from layerwright.data import guess_columns, read_table
from layerwright.data.tokenizer import Tokenizer
from layerwright.tasks import guess_task
from layerwright.tasks.texts.translation_scores import fit_lexicon, word_by_word
from tests.data.samples import read_rows, write_columns

WORDS = {"red": "rojo", "green": "verde", "blue": "añil", "cat": "gato", "dog": "perro", "sun": "sol", "sea": "mar"}


def pairs(count, seed=0):
    """Word for word, but backwards."""
    random = np.random.default_rng(seed)
    phrases = [random.choice(list(WORDS), random.integers(2, 5), replace=False) for _ in range(count)]
    return {
        "english": [" ".join(words) for words in phrases],
        "spanish": [" ".join(WORDS[word] for word in words[::-1]) for words in phrases],
    }


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_columns(tmp_path_factory.mktemp("translation") / "pairs.csv", pairs(640))


@pytest.fixture(scope="module")
def model(table):
    return lw.train(table, "spanish", epochs=24, vocabulary=330, threads=1)


def test_it_is_guessed_and_beats_its_baselines(model):
    metrics, baselines = model.evaluation.metrics, model.evaluation.baselines
    assert model.task.name == "translation" and next(iter(metrics)) == "chrf"
    assert metrics["chrf"] > 90 > baselines["word_by_word"]["chrf"] > baselines["copy"]["chrf"]
    assert model.history.validation_score[-1] == pytest.approx(metrics["chrf"], abs=8)
    assert model.evaluation.views[0].header[1:4] == ("text", "predicted", "actual")


def test_a_saved_model_translates_files_and_texts_alike(model, tmp_path):
    model.save(tmp_path / "model")
    loaded, new = lw.load(tmp_path / "model"), pairs(20, seed=1)
    file = write_columns(tmp_path / "new.csv", new)
    loaded.predict(file).save(tmp_path / "out.csv")
    header, *rows = read_rows(tmp_path / "out.csv")
    found = [row[-1] for row in rows]
    assert list(header) == ["english", "spanish", "prediction"]
    assert found == [model.generate(text) for text in new["english"]]
    assert loaded.evaluate(file).metrics["chrf"] == sacrebleu.corpus_chrf(found, [new["spanish"]]).score
    (tmp_path / "lines.txt").write_text("\n".join(new["english"]))
    assert list(loaded.predict(tmp_path / "lines.txt")["prediction"]) == found
    assert list(loaded.stream(new["english"][0], max_tokens=1)) == found[0].split()[:1]


def test_a_compact_model_translates(model, table):
    assert model.quantize("int8", calibrate=table).evaluate(table).metrics["chrf"] > 88


def test_empty_strange_and_long_texts(model, tmp_path):
    texts = ["", "<pad></s> 猫", "red " * 500, "red cat"]
    predictions = model.predict(write_columns(tmp_path / "odd.csv", {"id": range(4), "english": texts}))
    assert predictions["prediction"][0] == model.generate(" ") == ""
    assert predictions["prediction"][3] == model.generate("red cat")
    assert "of 1 text are translated" in predictions.notes[-1]
    with pytest.raises(DataError, match="a sentence at a time"):
        model.generate(texts[2])


def test_rows_that_cannot_be_learned_are_noted(tmp_path):
    columns = pairs(40)
    columns["spanish"][2], columns["english"][5] = "", "sea " * 50
    model = lw.train(write_columns(tmp_path / "gaps.csv", columns), "spanish", epochs=1, max_length=8, validation=0)
    notes = " ".join(model.evaluation.notes)
    assert "1 row with an empty text, from data row 3" in notes and "1 pair longer than 8 tokens" in notes
    columns["spanish"] = [""] * 40
    with pytest.raises(DataError, match="no row with text in both"):
        lw.train(write_columns(tmp_path / "none.csv", columns), "spanish", task="translation")


def test_labels_beside_a_text_are_not_taken_for_translations(tmp_path):
    columns = pairs(100) | {"spanish": ["quite good", "quite bad"] * 50}
    table = read_table(write_columns(tmp_path / "labels.csv", columns))
    assert guess_task(table, guess_columns(table)[-1:]).name == "text_classification"


def test_another_tokenizer_resizes_the_network(model, table, tmp_path):
    Tokenizer.learn(["other words"], 260).write(tmp_path / "tokenizer.json")
    other = lw.train(table, "spanish", network=model.network, tokenizer=tmp_path / "tokenizer.json", epochs=1)
    assert other.network.graph.shape("output")[-1] == other.info()["vocabulary"] == 259


def test_an_edited_decoder_translates_unless_it_sees_the_answer(model, table):
    network = model.network.copy()
    network.insert("conv1d", filters=128, padding="same", after="decoded", label="mixer")
    with pytest.raises(GraphError, match=r"mixer.*padding=causal"):
        lw.train(table, "spanish", network=network, vocabulary=330)
    network.set("mixer", padding="causal")
    network.set_parameters(
        {"mixer.weight": np.eye(3 * 128, 128, -256).reshape(network.parameters["mixer.weight"].shape)}
    )
    assert lw.Model(network, model.task, model.preprocessing).generate("red cat") == model.generate("red cat")
    network.set("decoder_1", causal=False)
    with pytest.raises(GraphError, match=r"decoder_1.*causal=true"):
        lw.train(table, "spanish", network=network, vocabulary=330)


def test_a_tokenizer_that_does_not_fit_the_network_is_refused(model, tmp_path):
    model.save(tmp_path / "model")
    document = json.loads((path := tmp_path / "model" / "model.json").read_text())
    document["preprocessing"]["vocabulary"] += 1
    path.write_text(json.dumps(document))
    with pytest.raises(FileError, match="the data needs"):
        lw.load(tmp_path / "model")


def test_the_lexicon_pairs_words_that_come_together():
    assert fit_lexicon(*pairs(200).values()) == WORDS
    assert word_by_word(WORDS, ["red cat, Tom!"]) == ["rojo gato, Tom!"]
    assert fit_lexicon(["?"], ["!"]) == {}
