"""BF16 training and INT8 prediction, beside our own FP32, PyTorch's autocast and ONNX Runtime's INT8.

python -m benchmarks.precision [--mnist DATA/mnist.tar.gz]

With the digits, it also trains mlp-wide and cnn on them, and scores each precision on the test images.
"""

import argparse
import tarfile
from statistics import mean

import numpy as np

import layerwright as lw
from benchmarks.measure import best_of, table_head, table_row
from benchmarks.workloads import MAIN


def training():
    print("Training, samples a second.\n")
    table_head("Workload", "BF16", "FP32", "PyTorch BF16", "To FP32", "To PyTorch")
    for name in ("mlp-wide", "cnn", "transformer"):
        runs = [("layerwright", "bf16"), ("layerwright", "fp32"), ("torch", "bf16", "bf16-compile")]
        ours, *others = (best_of(name, *run)["speed"] for run in runs)
        table_row(name, ours, *others, *(f"{ours / other:.2f}" for other in others))


def prediction():
    print("\nPrediction in batches of 256, samples a second.\n")
    table_head("Workload", "INT8", "FP32", "ONNX Runtime INT8", "To FP32", "To ONNX Runtime", "Bytes")
    for name in ("mlp-wide", "cnn"):
        runs = [("layerwright", "int8"), ("layerwright", "fp32"), ("onnxruntime", "int8-dynamic", "int8-static")]
        ours, *others = (best_of(name, *run, rows=256)["speed"] for run in runs)
        net = MAIN[name].network()
        share = net.compact("int8").storage.parameter_bytes / net.storage.parameter_bytes
        table_row(name, ours, *others, *(f"{ours / other:.2f}" for other in others), f"{share:.0%}")


def digits(archive, part):
    from PIL import Image

    with tarfile.open(archive) as files:
        members = [each for each in files if f"/{part}/" in each.name and each.name.endswith(".png")]
        images = [np.asarray(Image.open(files.extractfile(each)).convert("L")) for each in members]
    labels = np.unique([each.name.split("/")[-2] for each in members], return_inverse=True)[1]
    return np.array(images, np.float32) / 255, labels


def accuracy(archive):
    (x, y), (test_x, test_y) = digits(archive, "train"), digits(archive, "test")
    print("\nAccuracy on the digits in percent, the mean of three seeds.\n")
    table_head("Workload", "FP32", "Trained in BF16", "INT8", "INT8, calibrated")
    for name in ("mlp-wide", "cnn"):
        workload, scores = MAIN[name], []
        rows, test_rows = (each.reshape(-1, *workload.shape) for each in (x, test_x))
        for seed in range(3):
            nets = [workload.network(precision=precision, seed=seed) for precision in ("fp32", "bf16")]
            for net in nets:
                lw.fit(net, rows, y, loss="cross_entropy", batch_size=workload.batch, epochs=6, schedule="cosine")
            nets += [nets[0].compact("int8"), nets[0].compact("int8", calibration=rows[::16])]
            scores.append([100 * np.mean(net.predict(test_rows).argmax(1) == test_y) for net in nets])
        table_row(name, *(f"{mean(each):.2f}" for each in zip(*scores, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist")
    archive = parser.parse_args().mnist
    training()
    prediction()
    if archive:
        accuracy(archive)


if __name__ == "__main__":
    main()
