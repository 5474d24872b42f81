"""Bringing older model files up to date. Each migration changes a file's description and arrays in place."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hotprop.encoding.bounds import UNBOUNDED
from hotprop.encoding.schema import CLOCK
from hotprop.encoding.statistics import LARGEST
from hotprop.errors import require
from hotprop.formulas.embedding import TABLE_WIDTH
from hotprop.grammar import MISSING_WORDS
from hotprop.storage.container import Tensors

Data = dict[str, Any]

_UNKNOWN_SHARE = 0.5  # version 1 recorded only whether a column had missing cells or rare levels


def _from_version_1(description: Data, tensors: Tensors) -> None:
    """It had one record for numbers and dates together, and kept how a file was read among the notes."""
    if (model := description["model"]) is None:
        return
    _decisions_and_record(model)
    _spread_and_bounds(model)
    old = model["encoding"]
    file = model["notes"].get("table")
    if isinstance(file, dict) and file.keys() == {"kinds", "names", "targets", "decimal", "day_first"}:
        del model["notes"]["table"]
    else:
        file = None
    if model["input"] == "image":
        pixels = [{"name": name, "kind": "number", "note": ""} for name, _ in file["kinds"]] if file else []
        old["table"] = file and _schema(pixels, None, file)
        return
    numbers = old["numbers"]
    kinds = ["sparse" if old["sparse"] else "date" if part else "number" for part in numbers["parts"]]
    groups = {
        kind: [at for at, each in enumerate(kinds) if each == kind]
        for kind in sorted(set(kinds), reverse=True)
    }
    blocks = [_number_block(numbers, kind, features) for kind, features in groups.items()]
    if categories := list(map(_category, old["categories"])):
        blocks.append({"kind": "category", "categories": categories})
    model["encoding"] = {"schema": _schema(old["columns"], old["dtype"], file), "blocks": blocks}
    if len(groups) > 1:
        for member, network in enumerate(description["networks"]):
            _regroup_inputs(network["embedding"], tensors, member, numbers, list(groups.values()))


def _decisions_and_record(model: Data) -> None:
    """The threshold was a note, and always belonged to the later class."""
    target = model["target"]
    record = model["record"]
    noted = model["notes"].get("threshold")
    is_used = isinstance(noted, float) and 0 < noted < 1 and target["task"] in ("binary", "multilabel")
    target |= {"threshold": model["notes"].pop("threshold") if is_used else None, "positive": 1}
    if scores := record["scores"]:
        loss = "rmse" if "rmse" in scores else "log_loss"
        record["beats_baseline"] = scores[loss] < 0.99 * record["baseline"][loss]
    for history in record["histories"]:
        history["restored_best"] = history["best_epoch"] is not None


def _spread_and_bounds(model: Data) -> None:
    """Every row had one interval, from the sizes of the held-out errors, and no target had bounds."""
    targets = len(model["target"]["centre"])
    model["target"] |= {"low": [-UNBOUNDED] * targets, "high": [UNBOUNDED] * targets}
    warp = {"power": [1] * targets, "unit": [1] * targets, "centre": [0] * targets, "scale": [1] * targets}
    residuals = model.pop("residuals")
    model["spread"] = residuals and {"warp": warp, "scores": residuals["sizes"], "is_symmetric": True}
    model["blend"] = []


def _schema(columns: list[Data], dtype: str | None, file: Data | None) -> Data:
    # It applied the training file's decimal mark to every later file with semicolons, and to none with
    # commas.
    layout = file and {"names": file["names"], "targets": file["targets"], "separator": ";"}
    return {"columns": [_column(column, file or {}) for column in columns], "dtype": dtype, "file": layout}


def _column(column: Data, file: Data) -> Data:
    has_words = bool(column.get("gap_words"))
    may_be_time = column["kind"] == "number" and not has_words  # times of day were numbers
    notation = {
        "locale": {
            key: file.get(key) if column.get(key) is None else column[key] for key in ("decimal", "day_first")
        },
        "units": ["", CLOCK] if may_be_time else [""],
        "has_words": has_words,
        "is_text": bool(column.get("decimal")),
    }
    # Its notes quoted constants and stray cells.
    note = "left out: the same in every row" if column["kind"] == "constant" else column["note"]
    return {
        "name": column["name"],
        "kind": "unused" if column["kind"] == "text" else column["kind"],  # text was always left out
        "note": note.partition(", counting ")[0],
        "notation": notation,
    }


def _number_block(numbers: Data, kind: str, features: list[int]) -> Data:
    place = {feature: at for at, feature in enumerate(features)}
    gapped = set(numbers["gapped"])
    count = len(numbers["parts"])
    require(
        all(0 <= feature < count for feature in (*gapped, *numbers["binned"])), "an index is out of range"
    )
    binned = [pair for pair in zip(numbers["binned"], numbers["knots"], strict=True) if pair[0] in place]
    return {name: [numbers[name][at] for at in features] for name in ("centre", "scale", "low", "high")} | {
        "kind": kind,
        "columns": [numbers["sources"][at] for at in features],
        "parts": ["" if numbers["parts"][at] == "days" else numbers["parts"][at] for at in features],
        "small": [0.0] * len(features),
        "large": [LARGEST] * len(features),
        "missing_share": [_UNKNOWN_SHARE * (at in gapped or kind == "date") for at in features],
        "flags_missing": False,
        "indicated": [place[at] for at in numbers["gapped"] if at in place],
        "binned": [place[at] for at, _ in binned],
        "knots": [knots for _, knots in binned],
    }


def _category(category: Data) -> Data:
    return {name: category[name] for name in ("column", "levels", "codes")} | {
        "missing_share": _UNKNOWN_SHARE * any(each.strip() in MISSING_WORDS for each in category["codes"]),
        "unknown_share": 0.0 if category["closed"] else _UNKNOWN_SHARE,
        "flags_unknown": category["closed"],
    }


def _regroup_inputs(
    embedding: Data, tensors: Tensors, member: int, numbers: Data, groups: list[list[int]]
) -> None:
    """Put a network's inputs in the order of the blocks: numbers, dates, and then categories."""
    scales, tables, weights = (f"{member}.{name}" for name in ("scales", "tables", "weights.0"))
    require(tensors[weights].size and tensors[scales].size, "a network has no inputs")
    count = len(numbers["parts"])
    plain = []
    curves = []
    for group in groups:
        features = set(group)
        plain += group + [count + at for at, feature in enumerate(numbers["gapped"]) if feature in features]
        curves += [at for at, feature in enumerate(numbers["binned"]) if feature in features]
    plain += range(len(plain), len(tensors[scales]))
    lookups = embedding["lookups"]
    pieces = np.split(
        tensors[tables], np.cumsum([lookup["size"] for lookup in lookups[: len(curves)]], dtype=np.intp)
    )
    tensors[tables] = np.concatenate([*(pieces[at] for at in curves), pieces[-1]])
    lookups[: len(curves)] = [lookups[at] for at in curves]
    tensors[scales] = tensors[scales][plain]
    looked_up = tensors[weights].shape[1] - len(plain)
    columns = [TABLE_WIDTH * at + lane for at in curves for lane in range(TABLE_WIDTH)]
    columns += [*range(len(columns), looked_up), *(looked_up + at for at in plain)]
    tensors[weights] = np.ascontiguousarray(tensors[weights][:, columns])


MIGRATIONS: list[Callable[[Data, Tensors], None]] = [_from_version_1]  # from version 1, 2 and so on
