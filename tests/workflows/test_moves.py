import numpy as np

import layerwright as lw
from layerwright.core.devices import ComputeSettings
from layerwright.workflows.moves import move_model, place_model


def test_every_offered_move_arrives_and_keeps_the_predictions(stand_ins, tmp_path):
    net = lw.Network(input_shape=(40,))
    net.add("dense", units=48, activation="relu")
    net.add("dense", units=32)
    net.compile(device="cpu", seed=0)
    net.save(tmp_path / "model")
    x = np.random.default_rng(0).standard_normal((9, 40), np.float32)
    expected = net.predict(x)

    start = place_model(tmp_path / "model", ComputeSettings(device="cpu"))
    seen, waiting = {start.storage.state}, [start]
    while waiting:
        placed = waiting.pop()
        for move in (each for each in placed.storage.moves if each.possible):
            moved = move_model(
                placed.folder, placed.compute, move.target, tmp_path / f"{placed.storage.state}-{move.target}"
            )
            assert moved.storage.state == move.target
            np.testing.assert_allclose(lw.load(moved.folder, **dict(moved.compute)).predict(x), expected, atol=0.08)
            if move.target not in seen:
                seen.add(move.target)
                waiting.append(moved)
    assert len(seen) == 6
    np.testing.assert_array_equal(lw.load(tmp_path / "model", device="cpu").predict(x), expected)
