"""Reading YOLO, COCO and Pascal VOC labels."""

import json
import tempfile
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from layerwright.core.errors import DataError
from layerwright.data import read_table
from layerwright.data.boxes import BoxTable
from layerwright.data.images import decode

SIZE = (40, 20)
CAR, BUS = ("car", 4, 2, 14, 8), ("bus", 20, 10, 36, 18)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content.save(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def blank(path, size=SIZE):
    return put(path, Image.new("RGB", size))


def yolo(boxes, names=("car", "bus"), size=SIZE):
    w, h = size
    return "".join(
        f"{names.index(name)} {(a + c) / 2 / w} {(b + d) / 2 / h} {(c - a) / w} {(d - b) / h}\n"
        for name, a, b, c, d in boxes
    )


def voc(boxes, size=SIZE):
    objects = "".join(
        f"<object><name>{escape(name)}</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax><ymax>{d}</ymax>"
        "</bndbox></object>"
        for name, a, b, c, d in boxes
    )
    return f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{objects}</annotation>"


def coco(images, size=SIZE):
    names = sorted({box[0] for boxes in images.values() for box in boxes})
    return json.dumps(
        {
            "images": [{"id": i, "file_name": n, "width": size[0], "height": size[1]} for i, n in enumerate(images)],
            "categories": [{"id": 7 * i + 1, "name": name} for i, name in enumerate(names)],
            "annotations": [
                {"image_id": i, "category_id": 7 * names.index(name) + 1, "bbox": [a, b, c - a, d - b]}
                for i, boxes in enumerate(images.values())
                for name, a, b, c, d in boxes
            ],
        }
    )


def boxes_of(table):
    return {
        name: boxes and [(table.classes[k], *c) for k, c in zip(boxes.labels, boxes.corners.round(6), strict=True)]
        for name, boxes in zip(table.file_names, table.boxes, strict=True)
        if boxes
    }


def notes_of(table):
    return "\n".join(table.notes)


corner_pairs = [st.lists(st.integers(0, extent), min_size=2, max_size=2, unique=True).map(sorted) for extent in SIZE]
class_names = st.sampled_from(["car", "żółw", "猫", "a <b> & c", "no", "007"])
any_box = st.builds(lambda name, x, y: (name, x[0], y[0], x[1], y[1]), class_names, *corner_pairs)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.lists(any_box, min_size=1, max_size=4, unique=True), min_size=1, max_size=3))
def test_the_three_formats_give_the_same_boxes(scenes):
    images = {f"{number}.png": boxes for number, boxes in enumerate(scenes)}
    names = sorted({box[0] for boxes in scenes for box in boxes})
    labels = [
        {"data.yaml": "names:\n" + "".join(f"  {i}: {name}\n" for i, name in enumerate(names))}
        | {name.replace("png", "txt"): yolo(boxes, names) for name, boxes in images.items()},
        {name.replace("png", "xml"): voc(boxes) for name, boxes in images.items()},
        {"all.json": coco(images)},
    ]
    for files in labels:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in (files | dict.fromkeys(images, Image.new("L", SIZE))).items():
                put(Path(folder, name), content)
            table = read_table(folder)
            assert boxes_of(table) == images and not table.notes


LAYOUTS = {
    "side by side": ("", "a.png", {"a.txt": yolo([CAR]), "classes.txt": "car\nbus\n"}),
    "names above": ("train", "train/images/a.png", {"train/labels/a.txt": yolo([CAR]), "data.yaml": "names: [car]"}),
    "parts inside": (
        "images/train",
        "images/train/a.png",
        {"labels/train/a.txt": yolo([CAR]), "labels/val/a.txt": yolo([BUS]), "set.yaml": "names: [car, bus]"},
    ),
    "darknet": ("", "obj/a.JPG", {"obj/a.txt": yolo([CAR]), "obj.names": "car", "train.txt": "obj/a.JPG"}),
    "voc": ("", "JPEGImages/a.jpg", {"Annotations/a.xml": voc([CAR]), "ImageSets/Main/train.txt": "a"}),
    "voc images": ("JPEGImages", "JPEGImages/a.jpg", {"Annotations/a.xml": voc([CAR])}),
    "own folders": ("", "photos/a.png", {"xmls/a.xml": voc([CAR])}),
    "coco": (
        "val",
        "val/a.png",
        {"annotations/instances_val.json": coco({"a.png": [CAR]}), "annotations/train.json": coco({"a.png": [BUS]})},
    ),
    "coco from Windows": ("", "images/a.png", {"labels.json": coco({"C:\\work\\a.png": [CAR]}).encode("utf-16")}),
    "halved images": ("", "a.png", {"a.xml": voc([("car", 8, 4, 28, 16)], (80, 40))}),
    "decimal commas": ("", "a.png", {"a.txt": yolo([CAR]).replace(".", ","), "classes.txt": "\ufeffcar\r\n\r\n"}),
    "key points": (
        "",
        "a.png",
        {"a.txt": yolo([CAR])[:-1] + " .2 .2", "a.yaml": "kpt_shape: [1, 2]\nnames: [car]"},
    ),
    "polygon": ("", "a.png", {"a.txt": "0 .1 .1 .35 .2 .2 .4", "classes.txt": "car"}),
}


@pytest.mark.parametrize(("data", "image", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(tmp_path, data, image, files):
    blank(tmp_path / image)
    for name, content in files.items():
        put(tmp_path / name, content)
    assert list(boxes_of(read_table(tmp_path / data)).values()) == [[CAR]]


def test_equal_names_in_several_folders_keep_their_own_labels(tmp_path):
    for part, box in (("day", CAR), ("night", BUS)):
        blank(tmp_path / part / "a.png")
        put(tmp_path / "annotations" / f"instances_{part}.json", coco({"a.png": [box]}))
    blank(tmp_path / "dusk" / "a.png")
    table = read_table(tmp_path)
    assert boxes_of(table) == {"day/a.png": [CAR], "night/a.png": [BUS]}
    assert "no labels (1 image): dusk/a.png" in notes_of(table)


def test_captions_and_other_documents_are_no_boxes(tmp_path):
    blank(tmp_path / "cats" / "a.png")
    for name, content in {"cats/a.txt": "2 cats on a mat", "cats/a.xml": "<meta/>", "info.json": "{}"}.items():
        put(tmp_path / name, content)
    assert not isinstance(read_table(tmp_path), BoxTable)


@pytest.mark.parametrize("labelled", ["upright", "stored"])
def test_pixels_and_boxes_agree_in_every_orientation(tmp_path, labelled):
    from PIL import ImageOps

    for orientation in range(1, 9):
        image, exif = Image.new("L", SIZE), Image.Exif()
        image.paste(255, CAR[1:])
        exif[0x0112] = orientation
        image.save(path := tmp_path / f"{orientation}.png", exif=exif)
        with Image.open(path) as saved:
            seen = ImageOps.exif_transpose(saved) if labelled == "upright" else image
        put(path.with_suffix(".xml"), voc([("car", *seen.getbbox())], seen.size))
    table = read_table(tmp_path)
    assert len(table.files) == 8 and "EXIF" in notes_of(table)
    for file, boxes in zip(table.files, table.boxes, strict=True):
        down, across = np.nonzero(decode(file.path)[..., 0])
        assert boxes.corners.tolist() == [[across.min(), down.min(), across.max() + 1, down.max() + 1]]


def test_faulty_boxes_are_reported_by_image(tmp_path):
    scenes = {
        "empty": [CAR, ("car", 5, 5, 5, 9), ("car", 9, 9, 5, 5)],
        "outside": [CAR, ("car", 50, 2, 60, 8)],
        "partly": [("car", -6, 2, 14, 25)],
        "twice": [CAR, CAR],
    }
    for name, boxes in scenes.items():
        blank(tmp_path / f"{name}.png")
        put(tmp_path / f"{name}.xml", voc(boxes))
    blank(tmp_path / "square.png", (20, 20))
    for name in ("square", "lost"):
        put(tmp_path / f"{name}.xml", voc([CAR]))
    table = read_table(tmp_path)
    assert boxes_of(table) == {f"{name}.png": [CAR] for name in scenes} | {"partly.png": [("car", 0, 2, 14, 20)]}
    words = {"empty": "empty", "outside": "outside", "partly": "cut", "twice": "twice", "square": "shape", "lost": "no"}
    for name, word in words.items():
        assert any(word in note.split(":")[0] and f": {name}." in note for note in table.notes), name


def test_a_yolo_image_without_labels_is_background(tmp_path):
    blank(tmp_path / "images" / "a.png"), blank(tmp_path / "images" / "b.png")
    put(tmp_path / "labels" / "a.txt", yolo([BUS]))
    table = read_table(tmp_path)
    assert table.texts("boxes") == ["1 × 1", "nothing"]
    assert "no object (1 image): images/b.png" in notes_of(table)


def test_a_folder_with_no_labels_at_all_is_not_background(tmp_path):
    blank(tmp_path / "train/images/a.png"), blank(tmp_path / "test/images/b.png")
    put(tmp_path / "train/labels/a.txt", yolo([BUS]))
    table = read_table(tmp_path)
    assert table.boxes[0] is None and "no labels (1 image): test/images/b.png" in notes_of(table)


def test_a_file_of_labels_is_not_taken_for_prose(tmp_path):
    files = {"data.yaml": "train: images/train\nnames:\n  0: red car\n", "all.json": coco({"a.png": [CAR]})}
    for name, content in files.items():
        with pytest.raises(DataError, match="Choose the folder"):
            read_table(put(tmp_path / name, content))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("labels/a.txt", "0 .5 .5 .1 .1\n0 .5 .5 .1", "a.txt, line 2.*five numbers"),
        ("labels/a.txt", "0 nan .5 .1 .1", "line 1.*five numbers"),
        ("labels/a.txt", "0 20 10 8 6", "in pixels"),
        ("labels/a.txt", "-1 .5 .5 .1 .1", "number of a class"),
        ("labels/a.txt", "2 .5 .5 .1 .1", "class 2, but .*classes.txt names only 2"),
        ("labels/a.txt", "0 .5 .5 .1 .1\n" * 1001, "above the limit of 1,000"),
        ("a.xml", "<annotation><object>", "isn't well-formed"),
        ("a.xml", voc([("car", 1, 2, "x", 4)]), "object 1 needs"),
        ("a.json", coco({"a.png": [CAR]})[:-9], "usable COCO"),
        ("a.json", coco({"a.png": [CAR]}).replace('"category_id": 1', '"category_id": 5'), "category_id 5"),
    ],
    ids=lambda value: value[:20],
)
def test_damaged_labels_are_named(tmp_path, name, content, message):
    blank(tmp_path / "a.png"), put(tmp_path / "classes.txt", "car\nbus"), put(tmp_path / name, content)
    with pytest.raises(DataError, match=message):
        read_table(tmp_path)
