"""Second-order optimisers against Adam, on smooth noiseless functions in equal time: python -m benchmarks.second_order

Every optimiser starts from the same weights and has the same budget. Adam runs once for each rate, batch size and
schedule, and its best error on the unseen points counts; the others run once, with their defaults.
"""

import argparse
from itertools import product

import numpy as np

import layerwright as lw

ROWS = 1000
ADAM_RATES, ADAM_BATCHES, ADAM_SCHEDULES = (
    (0.003, 0.01, 0.03),
    (32, 128, ROWS),
    ("one_cycle", "exponential final=0.001"),
)

FUNCTIONS = {
    "damped wave": (1, lambda x: np.exp(-x[:, 0]) * np.sin(6 * x[:, 0])),
    "ripple": (2, lambda x: np.sin(3 * x[:, 0]) * np.cos(2 * x[:, 1]) + x[:, 0] * x[:, 1]),
    "bump": (3, lambda x: np.exp(-2 * (x**2).sum(axis=1)) + 0.3 * x[:, 0] * x[:, 2]),
}


def error_after(name: str, seed: int, seconds: float, threads: int, **settings: object) -> float:
    """The root mean squared error on unseen points."""
    inputs, function = FUNCTIONS[name]
    x, unseen = np.random.default_rng(seed).uniform(-1, 1, (2, ROWS, inputs)).astype(np.float32)
    network = lw.Network(input_shape=(inputs,))
    for _ in range(2):
        network.add("dense", units=12, activation="tanh")
    network.add("dense", units=1)
    network.compile(device="cpu", seed=seed, threads=threads)
    lw.fit(network, x, function(x), max_seconds=seconds, **settings)
    return float(np.sqrt(np.mean((network.predict(unseen)[:, 0] - function(unseen)) ** 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    print("| Function | Seed | Adam's best settings | Adam | L-BFGS | Levenberg-Marquardt | Adam's error over that |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for name, seed in product(FUNCTIONS, range(arguments.seeds)):
        case = (name, seed, arguments.seconds, arguments.threads)
        adam, tuning = min(
            (
                error_after(*case, optimizer=f"adam rate={rate} beta2=0.99", batch_size=batch, schedule=schedule),
                f"rate {rate}, batch {batch}, {schedule.split()[0]}",
            )
            for rate, batch, schedule in product(ADAM_RATES, ADAM_BATCHES, ADAM_SCHEDULES)
        )
        lbfgs, marquardt = (error_after(*case, optimizer=kind) for kind in ("lbfgs", "levenberg_marquardt"))
        print(f"| {name} | {seed} | {tuning} | {adam:.1e} | {lbfgs:.1e} | {marquardt:.1e} | {adam / marquardt:.0f} |")


if __name__ == "__main__":
    main()
