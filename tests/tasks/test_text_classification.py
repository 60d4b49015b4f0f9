"""Text classification, from a table of messages to a saved model."""

import numpy as np
import pytest

import layerwright as lw
from layerwright.core.errors import DataError, GraphError, PropertyError
from layerwright.tasks import find_task
from layerwright.tasks.texts.buckets import BucketedStream
from layerwright_resources.examples.texts import requests
from tests.data.samples import write_columns
from tests.pretrained.checkpoints import WORDS, write_bert, write_gpt2

DATA = {name: values.tolist() for name, values in requests(400).items()}
TRAIN, TEST = ({name: values[part] for name, values in DATA.items()} for part in (slice(300), slice(300, None)))


@pytest.fixture(scope="module")
def model():
    return lw.train(TRAIN, epochs=8)


def test_it_is_guessed_and_learns(model):
    scores = model.evaluate(TEST)
    assert model.task.name == "text_classification"
    assert min(scores.metrics["accuracy"], scores.baselines["tfidf"]["accuracy"]) > 0.8
    assert scores.baselines["majority"]["accuracy"] < 0.3
    assert model.generate("I forgot my password.").startswith("account: ")


def test_mistakes_are_listed_with_their_text(model):
    listing = model.evaluate({"message": ["I forgot my password."] * 2, "topic": ["account", "stock"]}).views[-1]
    (row,) = listing.rows
    assert {"I forgot my password.", "stock", "account"} <= set(row)


def test_any_text_predicts_the_same_alone_and_after_reloading(model, tmp_path):
    texts = ["", "Zażółć 你好 🙂", "<pad>", "where is my parcel " * 500, "Where is my parcel?"]
    together = model.predict({"other": range(5), "Message": texts})
    assert any("first" in note and "1 text" in note for note in together.notes)
    model.save(tmp_path / "model")
    loaded = lw.load(tmp_path / "model")
    alone = [loaded.predict({"message": [text], "other": [1]})["probability_delivery"][0] for text in texts]
    np.testing.assert_allclose(together["probability_delivery"], alone, atol=1e-5)
    assert loaded.evaluate(TEST) == model.evaluate(TEST)


@pytest.mark.parametrize("header", ["", "message\n"])
def test_a_text_file_has_a_text_on_each_line(model, tmp_path, header):
    (tmp_path / "new.txt").write_text(f"{header}I forgot my password.\n{'Where is my parcel? ' * 200}\n")
    assert model.predict(tmp_path / "new.txt")["prediction"].tolist() == ["account", "delivery"]


def test_held_out_texts_change_no_vocabulary(tmp_path):
    project = lw.Project.from_data(write_columns(tmp_path / "messages.csv", TRAIN))
    prepared = project.prepare(project.read_table())
    altered = np.array(TRAIN["message"], object)
    altered[prepared.split.validation] = "quokka " * 300
    other = lw.Project.from_data(write_columns(tmp_path / "other.csv", TRAIN | {"message": altered}))
    assert other.prepare(other.read_table()).preprocessing == prepared.preprocessing
    assert len(find_task(project.task).preview(prepared)[1].rows) > 50


def test_beside_ordinary_columns_it_must_be_asked_for():
    data = {"size": np.arange(300) % 7 / 2, **TRAIN}
    assert lw.train(data, epochs=1).task.name == "classification"
    assert lw.train(data, task="text_classification", epochs=1).info()["inputs"] == ["message"]
    with pytest.raises(DataError, match="no column of text"):
        lw.train(TRAIN, task="text_classification", ignore="message")


def test_a_tokenizer_without_padding_can_take_the_learned_ones_place(tmp_path):
    write_gpt2(tmp_path)
    trained = lw.train(TRAIN, tokenizer=str(tmp_path / "tokenizer.json"), epochs=1)
    assert trained.tokenizer.vocabulary()[::259] == ["<unk>", "<pad>"]
    with pytest.raises(PropertyError, match="not both"):
        lw.train(TRAIN, tokenizer="tokenizer.json", vocabulary=300)


def test_a_network_that_flattens_needs_a_fixed_length():
    network = lw.Network(input_shape=(10,))
    network.add("embedding", width=8), network.add("flatten"), network.add("dense", units=2)
    with pytest.raises(GraphError, match="fixed_length"):
        lw.train(TRAIN, network=network)
    trained = lw.train(TRAIN, network=network, fixed_length=True, epochs=1)
    assert len(trained.predict({"message": ["hi there"]})) == 1


def test_fine_tuning_starts_from_the_pretrained_weights(tmp_path):
    from layerwright.pretrained import open_pretrained

    write_bert(tmp_path)
    words = np.random.default_rng(0).choice(WORDS, (40, 4))
    data = {"text": list(map(" ".join, words)), "label": ["a", "b"] * 20}
    tuned = lw.train(data, task="text_classification", pretrained=str(tmp_path), epochs=1)
    before, after = (
        each.parameters["embedding.weight"] for each in (open_pretrained(tmp_path).network(), tuned.network)
    )
    assert 0 < np.abs(after - before).max() < 0.01
    fitted = tuned.preprocessing
    (ids,) = fitted.encode([" ".join(WORDS * 50)], [])
    assert (len(ids), ids[0], ids[-1]) == (fitted.length, fitted.tokenizer.start_id, fitted.tokenizer.end_id)


def test_batches_hold_each_sample_once_with_little_padding():
    class Lengths(BucketedStream):
        load = checksum = None

    random = np.random.default_rng(0)
    lengths = random.integers(1, 100, 1001)
    stream = Lengths(lengths, 128)
    batches = stream.batches(16, random)
    assert sorted(np.concatenate(batches)) == list(range(1001))
    assert sum(len(rows) * stream.length_of(rows) for rows in batches) < 1.4 * lengths.sum()
