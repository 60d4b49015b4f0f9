import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from layerwright.core.errors import DataError
from layerwright.data import pixels, read_table
from layerwright.data.augmentation import augment
from layerwright.data.images import Crop, decode
from tests.data.pictures import write_classes, write_stripes


def laid_out(folder, *names):
    for name in names:
        write_stripes(folder, name)
    return read_table(folder)


@pytest.mark.parametrize(
    ("folders", "labels"),
    [
        (["10", "2", "1"], ["1", "2", "10"]),
        (["null", "NA", "żółw 🐢", "a,b"], ["a,b", "NA", "null", "żółw 🐢"]),
        (["cat/2023", "cat/2024", "dog"], ["cat", "cat", "dog"]),
        (["archive/pets/cat", "archive/pets/dog"], ["cat", "dog"]),
        (["bus", "test", "train"], ["bus", "test", "train"]),
        (["bus/day", "train/day", "train/night"], ["bus", "train", "train"]),
        (["cat", "dog", "."], ["cat", "dog", ""]),
        (["cat"], ["cat"]),
    ],
)
def test_outer_folders_are_the_classes(tmp_path, folders, labels):
    table = laid_out(tmp_path, *folders)
    column = table.categories("label")
    assert [column.levels[code] for code in column.codes] == labels
    assert all((tmp_path / name).is_file() for name in table.texts("file"))


@pytest.mark.parametrize(("train", "test"), [("train", "test"), ("Training", "Testing"), ("x/my_train/a", "x/my_test")])
def test_parts_of_a_split_are_not_classes(tmp_path, train, test):
    table = laid_out(tmp_path, f"{train}/cat", f"{train}/dog", f"{test}/cat", f"{test}/dog")
    assert table.texts("label") == ["cat", "dog", "cat", "dog"]
    assert table.texts("part") == ["test", "test", "training", "training"]
    assert "not classes" in table.notes[-1]


def test_folders_without_classes(tmp_path):
    assert laid_out(tmp_path / "parts", "train", "test").names == ("file",)
    assert laid_out(tmp_path / "flat", ".").rows() == [("L1-0.png",)]
    assert read_table(tmp_path / "flat" / "L1-0.png").rows() == [("L1-0.png",)]


def test_an_empty_class_folder_is_named(tmp_path):
    (tmp_path / "fish").mkdir()
    assert laid_out(tmp_path, "cat", "dog").notes == ("There is nothing in fish/.",)


def test_a_folder_without_images_is_refused(tmp_path):
    (tmp_path / "photo.heic").touch()
    with pytest.raises(DataError, match=r"no images.*photo\.heic"):
        read_table(tmp_path)


def test_a_loop_of_links_is_read_once(tmp_path):
    write_classes(tmp_path, 1)
    try:
        (tmp_path / "level" / "again").symlink_to(tmp_path, target_is_directory=True)
    except OSError:
        pytest.skip("this account can't make links")
    assert read_table(tmp_path).row_count == 2


def test_only_as_many_images_are_kept_as_memory_holds(tmp_path, monkeypatch):
    files, rows, decoded = read_table(write_classes(tmp_path, 5)).files, np.arange(10)[::-1], []
    whole = pixels.Pixels(files, (8, 8, 1)).take(rows)
    monkeypatch.setattr(pixels, "available_bytes", lambda: 4 * 3 * 64)
    monkeypatch.setattr(pixels, "decode", lambda path, **options: decoded.append(path) or decode(path, **options))
    short = pixels.Pixels(files, (8, 8, 1))
    assert (short.take(rows) == whole).all() and (short.take(rows) == whole).all()
    assert len(decoded) == 10 + 7


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, 3]))
def test_mirroring_alone_only_mirrors(height, width, channels):
    random = np.random.default_rng(0)
    images = random.random((30, height, width, channels), np.float32)
    for mirror, allowed in (("never", [()]), ("left_right", [(), 1]), ("both_ways", [(), 0, 1, (0, 1)])):
        changed = augment(images, 0, mirror, random)
        same = np.array(
            [[np.allclose(np.flip(a, axes), b) for axes in allowed] for a, b in zip(images, changed, strict=True)]
        )
        assert same.any(axis=1).all() and same.any(axis=0).all()


def test_augmentation_keeps_sides_and_hues():
    images = np.zeros((200, 12, 20, 3), np.float32)
    images[:, :, :10, 0] = images[:, :, 10:, 2] = 0.8
    changed = augment(images, 1, "never", np.random.default_rng(0))
    assert changed.dtype == np.float32 and changed.min() >= 0 and changed.max() <= 1
    assert (changed[:, :, :5].argmax(axis=-1) == 0).all() and (changed[:, :, 15:].argmax(axis=-1) == 2).all()
    unchanged = (changed == images).all(axis=(1, 2, 3))
    assert 30 < unchanged.sum() < 70 and len(np.unique(changed[~unchanged].sum(axis=(1, 2, 3)))) == (~unchanged).sum()


def test_a_crop_is_the_middle_of_the_resized_image(tmp_path):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (61, 95, 3), np.uint8))
    image.save(tmp_path / "a.png")
    expected = np.asarray(image.resize((49, 32), Image.Resampling.BICUBIC))[2:30, 10:38].astype(int)
    assert np.abs(decode(tmp_path / "a.png", (28, 28), crop=Crop(0.875, "bicubic")) - expected).max() <= 1
