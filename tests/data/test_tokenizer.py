import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from layerwright.core.errors import FileError
from layerwright.data.tokenizer import SMALLEST_VOCABULARY, Tokenizer, bucket_length

CORPUS = ["Zażółć gęślą jaźń", "the cat sat on the mat", "你好，世界 🙂"] * 5
LEARNED = [Tokenizer.learn(CORPUS, 300, sentences=sentences) for sentences in (False, True)]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.text(), st.text(), st.sampled_from(LEARNED))
def test_any_text_comes_back_whole_and_streamed(prompt, text, tokenizer):
    ids = tokenizer.encode(text)
    assert tokenizer.decode(ids) == "".join(tokenizer.stream(ids)) == text
    before = tokenizer.encode(prompt)
    assert prompt + "".join(tokenizer.stream(ids, before)) == tokenizer.decode([*before, *ids])


def test_it_reloads_from_its_record_and_from_a_file(tmp_path):
    tokenizer = LEARNED[0]
    tokenizer.write(tmp_path / "tokenizer.json")
    assert Tokenizer.model_validate(json.loads(tokenizer.model_dump_json())) == tokenizer
    read = Tokenizer.read(tmp_path / "tokenizer.json")
    assert read.vocabulary() == tokenizer.vocabulary()
    assert (read.padding_id, read.start_id, read.end_id) == (0, 1, 2)
    assert Tokenizer.learn(CORPUS, 300) == tokenizer
    assert Tokenizer.learn([], 300).size == SMALLEST_VOCABULARY


@pytest.mark.parametrize("tokenizer", LEARNED)
def test_pieces_keep_their_spaces(tokenizer):
    assert "".join(tokenizer.pieces(tokenizer.encode("the cat sat"))).lstrip() == "the cat sat"


def test_names_of_special_tokens_are_text_unless_markup():
    tokenizer = LEARNED[0]
    assert tokenizer.decode(tokenizer.encode("a<pad></s>")) == "a<pad></s>"
    assert tokenizer.encode("</s>", markup=True).tolist() == [tokenizer.end_id]


def test_bytes_that_a_locale_could_not_decode_are_read_as_utf8():
    escaped = "żó🙂".encode().decode("ascii", "surrogateescape")
    assert LEARNED[0].decode(LEARNED[0].encode(escaped + "\ud800")) == "żó🙂\ufffd"


@pytest.mark.parametrize("content", [b"", b"{}", b"\xff\xfe", b'{"model": 3}'])
def test_a_file_that_is_no_tokenizer_is_named(tmp_path, content):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(FileError, match=r"bad\.json"):
        Tokenizer.read(tmp_path / "bad.json")


def test_lengths_fall_in_a_few_buckets():
    assert sorted({bucket_length(length, 100) for length in range(500)}) == [8, 12, 16, 24, 32, 48, 64, 96, 100]
    assert all(bucket_length(length, 100) >= length for length in range(101))
