"""Object detection, from folders to predictions, and its scores against pycocotools."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import layerwright as lw
from layerwright.cli import main
from layerwright.core.errors import DataError, GraphError
from layerwright.data import read_table
from layerwright.data.boxes import Boxes
from layerwright.tasks import Evaluation, Gallery, find_task
from layerwright.tasks.detection.augmentation import mirrored, moved
from layerwright.tasks.detection.scores import match_classes, overlaps, scores_of
from layerwright_resources.examples.boxes import SHAPES, write_shapes
from tests.data.samples import read_rows
from tests.data.test_boxes import BUS, CAR, SIZE, blank, put, voc

COLUMNS = ["file", "prediction", "confidence", "x_min", "y_min", "x_max", "y_max"]


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    write_shapes(folder / "train", 160)
    write_shapes(folder / "test", 20, seed=1)
    return folder


@pytest.fixture(scope="module")
def model(shapes):
    lw.train(shapes / "train", epochs=16, threads=1, out=shapes / "model")
    return lw.load(shapes / "model", threads=1)


def random_boxes(random, count):
    corners = random.integers(0, 12, (count, 2)) * 2
    return np.hstack([corners, corners + random.integers(4, 20, (count, 2))])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_scores_agree_with_pycocotools(seed):
    """With crowds, ties, empty images, a class that is only found, and more boxes than COCO counts."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    random, true, found = np.random.default_rng(seed), [], []
    for count, stray in ((12, 5), (0, 3), (7, 0), (20, 500), (3, 9)):
        true.append(
            Boxes.of(random_boxes(random, count), random.integers(3, size=count), 1, random.random(count) < 0.1)
        )
        near = true[-1][random.integers(max(count, 1), size=2 * count)]
        corners = np.vstack([near.corners + random.integers(-1, 2, (len(near), 4)), random_boxes(random, stray)])
        labels = np.append(near.labels, random.integers(4, size=stray))
        found.append(Boxes.of(corners, labels, random.random(len(labels)).round(2)))

    def annotations(images):
        rows = ((i, *row) for i, b in enumerate(images) for row in zip(*vars(b).values(), b.sides, strict=True))
        return [
            {
                "id": n,
                "image_id": i,
                "category_id": int(k),
                "bbox": [*c[:2], *s],
                "area": 1,
                "score": p,
                "iscrowd": crowd,
            }
            for n, (i, c, k, p, crowd, s) in enumerate(rows, 1)
        ]

    truth = COCO()
    ids = {"images": [{"id": i} for i in range(len(true))], "categories": [{"id": k} for k in range(4)]}
    truth.dataset = {"info": {}, "annotations": annotations(true), **ids}
    truth.createIndex()
    oracle = COCOeval(truth, truth.loadRes(annotations(found)), "bbox")
    oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    matches = match_classes(found, true, 4)
    scores = scores_of(matches, 0)
    np.testing.assert_allclose([scores[name] for name in ("map50_95", "map50", "map75")], oracle.stats[:3], atol=1e-12)
    for label in range(3):
        np.testing.assert_allclose(matches[label].precisions(), oracle.eval["precision"][:, :, label, 0, 2], atol=1e-12)


@pytest.mark.parametrize("rounds", [1, 3, 9])
def test_suppression_leaves_no_duplicates_and_becomes_greedy(rounds):
    random, net = np.random.default_rng(0), lw.Network((6, 7, 7))
    net.add("non_max_suppression", overlap=0.31, rounds=rounds)
    corners, confidences, logits = random_boxes(random, 42), random.integers(1, 9, 42) / 8, random.random((42, 2))
    cells = np.column_stack([corners, confidences, logits]).reshape(1, 6, 7, 7)
    kept = np.flatnonzero(net.compile().predict(cells)[..., 4])
    rivals = (overlaps(corners, corners) > 0.31) & (logits.argmax(1)[:, None] == logits.argmax(1))
    greedy = []
    for index in np.argsort(-confidences, kind="stable"):
        greedy += [] if rivals[index, greedy].any() else [index]
    assert len(greedy) < 30 and {*kept} <= {*greedy} and (rounds < 9 or len(kept) == len(greedy))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_boxes_follow_their_pixels_through_augmentation(seed):
    random, pixels = np.random.default_rng(seed), np.zeros((48, 80, 3), np.float32)
    pixels[14:30, 20:46] = 1
    canvas, boxes = moved(*mirrored(pixels, Boxes.of([20, 14, 46, 30], [0]), "both_ways", random), 1, random)
    down, across = np.nonzero(canvas[..., 0] > 0.5)
    np.testing.assert_allclose(boxes.corners, [[across.min(), down.min(), across.max() + 1, down.max() + 1]], atol=0.51)


def test_it_finds_unseen_shapes(model, shapes):
    evaluation = model.evaluate(shapes / "test")
    assert next(iter(evaluation.metrics)) == "map50"
    assert evaluation.metrics["map50"] > 0.5 > 0.1 > evaluation.baselines["usual_boxes"]["map50"]
    gallery, by_class, _ = evaluation.views
    assert len(gallery.pictures) == 12 and {row[0] for row in by_class.rows} == set(SHAPES)
    assert Evaluation.from_document(evaluation.to_document()) == evaluation


def test_predictions_are_in_the_pixels_of_the_upright_image(model, shapes, tmp_path):
    with Image.open(original := shapes / "test/images/000.png") as image:
        exif = Image.Exif()
        exif[0x0112] = 6
        image.resize((288, 192)).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    small, large = model.predict(original), model.predict(tmp_path)
    assert list(large.names) == COLUMNS and set(large["file"]) == {"turned.png"}
    boxes = [np.column_stack([each[name] for name in COLUMNS[3:]]) for each in (small, large)]
    assert overlaps(3 * boxes[0][:1], boxes[1]).max() > 0.85
    assert overlaps(boxes[0][:1], read_table(shapes / "test").boxes[0].corners).max() > 0.5
    assert isinstance(large.views[0], Gallery)


def test_finding_nothing_gives_a_header_and_a_note(model, tmp_path):
    predictions = model.with_min_confidence(1).predict(blank(tmp_path / "dark.png"))
    predictions.save(tmp_path / "boxes.csv")
    assert read_rows(tmp_path / "boxes.csv") == [COLUMNS] and "Nothing was found" in predictions.notes[0]


def test_classes_are_matched_by_name_or_else_by_number(model, shapes, tmp_path):
    expected, folder = model.evaluate(shapes / "test").metrics, shutil.copytree(shapes / "test", tmp_path / "copy")
    (folder / "classes.txt").unlink()
    assert model.evaluate(folder).metrics == expected
    put(folder / "classes.txt", "\n".join(reversed(SHAPES)).upper())
    for path in (folder / "labels").iterdir():
        put(path, "".join(f"{2 - int(line[0])}{line[1:]}\n" for line in path.read_text().splitlines()))
    assert model.evaluate(folder).metrics == expected
    put(folder / "classes.txt", "star\nsquare\ntriangle")
    evaluation = model.evaluate(folder)
    assert evaluation.metrics["map50"] < expected["map50"] and "'star'" in evaluation.notes[0]
    with pytest.raises(DataError, match="model lacks: 'star'"):
        lw.train(folder, from_model=model)


@pytest.mark.parametrize(("capitals", "classes", "note"), [(1, 2, "is taken to be 'car'"), (6, 3, "separate classes")])
def test_two_spellings_of_a_class_are_reported_before_training(tmp_path, capitals, classes, note):
    for number in range(12):
        put(tmp_path / f"{number}.png", Image.new("L", SIZE, number))
        put(tmp_path / f"{number}.xml", voc([("Car" if number < capitals else "car", *CAR[1:]), BUS]))
    project = lw.Project.from_data(tmp_path)
    assert project.task == "object_detection" and project.graph["detection"].layer.classes == classes
    assert any(note in each and "'Car'" in each for each in project.review(project.read_table()).notes)


def test_the_starter_follows_the_boxes(tmp_path):
    def project_for(side):
        for number in range(4):
            put(tmp_path / str(side) / f"{number}.png", Image.new("L", (900, 600), number))
            put(tmp_path / str(side) / f"{number}.xml", voc([("car", 0, 0, side, side)], (900, 600)))
        return lw.Project.from_data(tmp_path / str(side))

    small, large = project_for(25), project_for(590)
    assert small.graph.shape("detection") == (48, 72, 6) and large.graph.shape("detection") == (24, 32, 6)
    assert len(large.graph.find("residual_block")) > len(small.graph.find("residual_block"))
    views = find_task(small.task).preview(small.prepare(small.read_table()))
    assert [len(view.pictures) for view in views] == [3, 3]


def test_folders_named_as_parts_are_the_split(tmp_path):
    for seed, (part, count) in enumerate({"train": 8, "valid": 3, "test": 2}.items()):
        write_shapes(tmp_path / part, count, seed)
    project = lw.Project.from_data(tmp_path)
    prepared = project.prepare(table := project.read_table())
    folders = [{table.file_names[row].split("/")[0] for row in rows} for rows in vars(prepared.split).values()]
    assert folders == [{"train"}, {"valid"}, {"test"}] and prepared.preprocessing.numbered == tuple(SHAPES)


def test_ones_own_network_may_have_any_grid(shapes):
    net = lw.Network((32, 32, 3))
    net.add("conv2d", filters=8, kernel=5, stride=5)
    with pytest.raises(GraphError, match="ends in a detection layer"):
        lw.train(shapes / "test", network=net)
    net.add("detection"), net.add("non_max_suppression")
    trained = lw.train(shapes / "test", network=net, epochs=1, threads=1)
    assert trained.network.graph.shape("detection_1") == (12, 19, 8)


def test_data_without_boxes_is_refused(model, tmp_path):
    blank(tmp_path / "plain" / "a.png")
    with pytest.raises(DataError, match="has no boxes"):
        model.evaluate(tmp_path / "plain")
    with pytest.raises(DataError, match="folder of images"):
        model.predict(put(tmp_path / "table.csv", "a,b\n1,2\n"))


def test_predict_takes_another_least_confidence(model, shapes, tmp_path):
    command = ["predict", str(shapes / "model"), str(shapes / "test"), "--out", str(tmp_path / "boxes.csv")]
    assert not main([*command, "--min-confidence", "0.02"])
    least = min(float(row[2]) for row in read_rows(tmp_path / "boxes.csv")[1:])
    assert 0.02 <= least < model.preprocessing.min_confidence
    assert main([*command, "--min-confidence", "50"]) == 2


def test_only_the_held_out_part_of_a_folder_is_scored(model, shapes):
    assert model.evaluate(shapes).metrics == model.evaluate(shapes / "test").metrics


@pytest.mark.parametrize(("differ_in", "mirror"), [("heading", "never"), ("place", "never"), ("shape", "left_right")])
def test_images_are_not_mirrored_if_that_changes_a_class(tmp_path, differ_in, mirror):
    random, arrow = np.random.default_rng(0), np.tri(12)
    looks = {
        "heading": (arrow, arrow[:, ::-1]),
        "place": (arrow, arrow),
        "shape": (np.ones((12, 12)), np.eye(12) + np.eye(12)[::-1]),
    }
    for number in range(40):
        kind, pixels = number % 2, random.integers(0, 50, (20, 40), np.uint8)
        left = random.integers(8) + 20 * kind if differ_in == "place" else random.integers(28)
        pixels[4:16, left : left + 12] += np.uint8(200 * looks[differ_in][kind])
        put(tmp_path / f"{number}.png", Image.fromarray(pixels))
        put(tmp_path / f"{number}.xml", voc([("ab"[kind], left, 4, left + 12, 16)]))
    project, table = lw.Project.from_data(tmp_path), read_table(tmp_path)
    assert project.prepare(table).preprocessing.mirror == mirror
    assert project.with_task(table, project.task, mirror="both_ways").prepare(table).preprocessing.mirror == "both_ways"


def test_a_project_notices_changed_labels_beside_its_folder(tmp_path):
    write_shapes(tmp_path, 5)
    project = lw.Project.from_data(tmp_path / "images")
    put(tmp_path / "labels" / "000.txt", "")
    assert project.data.state() == "changed"


def test_a_class_that_only_validation_has_is_reported_before_training(tmp_path):
    for number, part in enumerate(["train"] * 5 + ["val"]):
        put(tmp_path / part / f"{number}.png", Image.new("L", SIZE, number))
        put(tmp_path / part / f"{number}.xml", voc([CAR if part == "train" else BUS]))
    assert "saw no 'bus'" in " ".join(lw.Project.from_data(tmp_path).review(read_table(tmp_path)).notes)
