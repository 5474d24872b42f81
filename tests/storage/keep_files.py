"""Writes the files that every later version must still load: python tests/storage/keep_files.py

Run it when the format's version goes up. It fills kept/vN for the present version, and touches no other.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy import sparse

import hotprop
from hotprop.storage.container import VERSION

sys.path.insert(0, str(Path(__file__).parents[1]))
from storage.subjects import QUICK, answers, fit, frame, labels


def subjects():
    """Each kind of file, with rows to predict."""
    random, table = np.random.default_rng(0), frame(200)
    X = random.normal(size=(200, 4)).round(3)
    rows = frame(8, seed=1).astype({"when": str}).astype(object)
    rows = rows.where(rows.notna(), None)
    network = hotprop.Network([4, 6, 3], "multiclass", "tanh", seed=0, input_scale=0.5)
    hotprop.train(network, X, X[:, :3].argmax(axis=1), optimizer=hotprop.Adam(0.02), epochs=3, seed=0)
    yield "network", network, X[:8]
    for task in ("regression", "binary", "multiclass", "multilabel"):
        yield task, fit(table, labels(table, task), task), rows
    yield "array", fit(X, X[:, :2] * [1, 1e6], "regression", effort="balanced"), X[:8]
    phrases = [
        f"{a} {b} {c}" for a, b, c in random.choice(["good", "bad", "new", "old", "red", "big"], (200, 3))
    ]
    notes = table[["size", "city"]].assign(note=phrases)
    prices = np.exp(notes["note"].str.count("good") + 0.2 * X[:, 0])
    yield (
        "text",
        fit(notes, prices, "regression", loss="gamma"),
        rows[["size", "city"]].assign(note=phrases[:8]),
    )
    yield "sparse", fit(sparse.csr_array(X.clip(0)), X[:, 0] > 0), X[:8].clip(0)

    down, across = np.indices((8, 8))
    lines = np.array([down - across, down + across - 7, across - 4])[np.arange(120) % 3]
    strokes = np.pad(np.isin(lines, (-1, 0)), [(0, 0), (1, 1), (1, 1)])
    strokes = strokes * random.integers(200, 256, strokes.shape, np.uint8)
    yield "images", hotprop.ImageClassifier(**QUICK).fit(strokes, np.arange(120) % 3), strokes[:6]


if __name__ == "__main__":
    folder = Path(__file__).with_name("kept") / f"v{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, subject, X in subjects():
        subject.save(folder / f"{name}.safetensors")
        record = {
            "X": X.tolist() if isinstance(X, np.ndarray) else X.to_dict("list"),
            "answers": answers(subject, X).tolist(),
            "predictions": subject.predict(X).tolist(),
        }
        (folder / f"{name}.json").write_text(json.dumps(record) + "\n")
