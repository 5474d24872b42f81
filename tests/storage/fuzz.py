"""Damages model files at random. A long campaign: PYTHONPATH=tests python -m storage.fuzz ROUNDS [SEED]

A changed file must be refused with ModelFileError. One whose checksum was made to fit may also load, and
must then predict, or raise one of hotprop's own errors.
"""

import json
import random
import sys
import tempfile
import time
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
from storage.subjects import KEPT, answers, kept_record

import hotprop
from hotprop.storage.container import read_tensors, write_tensors

ODD_VALUES = [
    *(
        None,
        True,
        False,
        "",
        "x",
        "f8,(",
        "M8[0s]",
        "<U0",
        "<U99999999",
        "date",
        "category",
        "number",
        "weekday",
    ),
    *("binary", "regression", "multiclass", "float64", "uint8", [], {}, [[]], [0], [-1], [2**62, 2**62]),
    *(
        0,
        1,
        2,
        -1,
        3,
        4,
        8,
        9,
        0.5,
        2**31,
        2**63 - 1,
        2**64,
        10**400,
        1e-320,
        1e300,
        float("nan"),
        float("inf"),
    ),
]


def rewrite(source, target, change):
    """A copy with a valid checksum, after `change(description, tensors)`."""
    tensors, version = read_tensors(source)
    description = json.loads(tensors.pop("description").tobytes())
    change(description, tensors)
    write_tensors(
        target, tensors | {"description": np.frombuffer(json.dumps(description).encode(), "u1")}, version
    )


def change_value(data, chance):
    """Replace, nudge, drop or repeat one value, at any depth."""
    places, pending = [], [data]
    while pending:
        holder = pending.pop()
        keys = list(holder) if isinstance(holder, dict) else list(range(len(holder)))
        for key in keys if len(keys) < 12 else chance.sample(keys, 4):
            places.append((holder, key))
            if isinstance(holder[key], dict | list):
                pending.append(holder[key])
    holder, key = chance.choice(places)
    action = chance.random()
    if action < 0.1:
        del holder[key]
    elif action < 0.2 and isinstance(holder, list):
        holder.append(holder[key])
    elif action < 0.4 and type(holder[key]) is int:
        holder[key] += chance.choice([-4, -1, 1, 4])
    else:
        holder[key] = json.loads(json.dumps(chance.choice(ODD_VALUES)))


def change_parts(description, tensors, chance):
    if chance.random() < 0.9:
        for _ in range(chance.choice([1, 1, 2])):
            change_value(description, chance)
        return
    name = chance.choice(sorted(tensors))
    array = tensors.pop(name)
    forms = [
        array.T,
        array[1:],
        array.ravel(),
        array.astype("f8"),
        array * np.nan,
        np.empty((0, 2**40), "f4"),
    ]
    tensors[chance.choice([name, name, "9.scales"])] = np.ascontiguousarray(chance.choice(forms))


def change_bytes(contents, chance):
    end = 8 + int.from_bytes(contents[:8], "little")
    at, action = chance.randrange(chance.choice([end, len(contents)])), chance.random()
    if action < 0.4:
        return contents[:at] + bytes([contents[at] ^ 1 << chance.randrange(8)]) + contents[at + 1 :]
    if action < 0.6:
        return contents[:at] + chance.randbytes(chance.choice([0, 1, 64]))
    change_value(header := json.loads(contents[8:end]), chance)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + contents[end:]


def use(subject, X, folder):
    with warnings.catch_warnings(action="ignore"):
        with suppress(hotprop.HotpropError):
            assert len(subject.predict(X)) == len(answers(subject, X)) == len(X)
        with suppress(hotprop.HotpropError):
            hotprop.export_onnx(subject, folder / "model.onnx")
    assert subject.summary()


def campaign(rounds, seed, folder):
    """How many files were refused and how many loaded, and the most processor time that a load took."""
    outcomes, slowest, path = Counter(), 0.0, folder / "model.safetensors"
    for number in range(seed, seed + rounds):
        chance = random.Random(number)
        source, is_sealed = chance.choice(KEPT), chance.random() < 0.75
        if is_sealed:
            path.unlink(missing_ok=True)  # the last damage may have made it a file of another kind
            rewrite(source, path, lambda *parts, chance=chance: change_parts(*parts, chance))
        else:
            path.write_bytes(change_bytes(source.read_bytes(), chance))
        started = time.process_time()
        try:
            try:
                subject = hotprop.load(path)
            finally:
                slowest = max(slowest, time.process_time() - started)
            if is_sealed:
                use(subject, kept_record(source)["X"], folder)
            else:  # only the header's spacing may have changed
                np.testing.assert_equal(read_tensors(path), read_tensors(source))
            outcomes["loaded"] += 1
        except hotprop.ModelFileError:
            outcomes["refused"] += 1
        except Exception as error:
            error.add_note(f"in round {number}, on {source.name}")
            raise
    return outcomes, slowest


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(*campaign(int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0, Path(scratch)))
