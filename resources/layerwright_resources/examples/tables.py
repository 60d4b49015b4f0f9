"""Example tables: made by a formula, or shipped inside scikit-learn. The last column is the target."""

from functools import partial

import numpy as np

from layerwright_resources.examples.base import Columns, Example, as_csv


def beams(count: int = 3000) -> Columns:
    """The tip deflection of a cantilever, F L³ / (3 E I), measured with 2% noise."""
    random = np.random.default_rng(0)
    moduli = {"steel": 200e3, "titanium": 115e3, "aluminium": 69e3}
    material = random.choice(list(moduli), count)
    length, width, height, load = random.uniform([600, 30, 40, 200], [1500, 60, 70, 1200], (count, 4)).round().T
    stiffness = np.array([moduli[name] for name in material]) * width * height**3 / 12
    deflection = load * length**3 / (3 * stiffness) * random.normal(1, 0.02, count)
    return {
        "material": material,
        "length (mm)": length,
        "width (mm)": width,
        "height (mm)": height,
        "load (N)": load,
        "deflection (mm)": deflection.round(3),
    }


def spirals(count: int = 2400) -> Columns:
    random = np.random.default_rng(0)
    arm, radius = random.integers(3, size=count), random.uniform(0.1, 1, count)
    angle = 2 * np.pi * (arm / 3 + radius) + random.normal(0, 0.25, count)
    x, y = (radius * [np.cos(angle), np.sin(angle)]).round(4)
    return {"x": x, "y": y, "arm": np.array(["first", "second", "third"])[arm]}


def demand(count: int = 24 * 120) -> Columns:
    """Hourly demand for power, which follows the working day and rises in cold weather."""
    random, hours = np.random.default_rng(0), np.arange(count)
    weather = np.convolve(random.normal(0, 9, count + 95), np.hanning(96) / 12, "valid")
    temperature = 8 + weather - 4 * np.cos(2 * np.pi * (hours - 3) / 24)
    work = np.exp(-(((hours % 24 - 13) / 5) ** 4)) * np.where(hours // 24 % 7 < 5, 30, 12)
    demand = 55 + work + 1.2 * np.maximum(15 - temperature, 0) + random.normal(0, 1.2, count)
    times = np.datetime64("2024-01-01T00:00") + hours.astype("timedelta64[h]")
    return {"time": times, "temperature (°C)": temperature.round(1), "demand (MW)": demand.round(1)}


def pumps(count: int = 6000) -> Columns:
    """Readings that follow a pump's speed and valve. In 3% of the rows one of them is off."""
    random = np.random.default_rng(0)
    speed, valve = random.uniform([0.6, 0.4], 1, (count, 2)).T
    readings = {
        "speed (rpm)": 2900 * speed,
        "flow (l/s)": 40 * speed * valve,
        "pressure (bar)": speed**2 * (6 - 2 * valve**2),
        "power (kW)": speed**3 * (8 + 10 * valve),
        "vibration (mm/s)": 1 + 2 * speed**2,
        "bearing (°C)": 35 + 25 * speed,
    }
    state = np.where(random.random(count) < 0.03, random.choice(["leak", "worn bearing"], count), "normal")
    readings["pressure (bar)"] *= np.where(state == "leak", 0.4, 1)
    readings["vibration (mm/s)"] *= np.where(state == "worn bearing", 1.8, 1)
    measured = {name: (values * random.normal(1, 0.01, count)).round(2) for name, values in readings.items()}
    return {**measured, "state": state}


def _bundled(name: str, target: str) -> Columns:
    from sklearn import datasets

    data = getattr(datasets, f"load_{name}")()
    return {**dict(zip(data.feature_names, data.data.T, strict=True)), target: data.target_names[data.target]}


_wines, _digits = partial(_bundled, "wine", "cultivar"), partial(_bundled, "digits", "digit")

EXAMPLES = (
    Example(
        "Beam deflection",
        "Regression: how far a loaded cantilever bends.",
        "ruler-square",
        as_csv(beams),
        "regression",
    ),
    Example(
        "Spirals",
        "Classification that no straight line can do.",
        "weather-hurricane",
        as_csv(spirals),
        "classification",
    ),
    Example(
        "Wines", "Classification: the cultivar, from 13 measurements.", "glass-wine", as_csv(_wines), "classification"
    ),
    Example("Digits", "Classification: handwriting, as 64 pixels a row.", "numeric", as_csv(_digits), "classification"),
    Example(
        "Power demand", "Forecasting: the next 24 hours.", "chart-line", as_csv(demand), "forecasting", {"horizon": 24}
    ),
    Example("Pump faults", "Anomaly detection: readings that don't fit.", "pump", as_csv(pumps), "anomaly_detection"),
)
