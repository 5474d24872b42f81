"""Results go to standard output, and messages to standard error. Neither can steer the terminal."""

import json
import math
import re
import shlex
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from hotprop.wording import printable

if TYPE_CHECKING:
    from hotprop.workflows.evaluation import Results

# The library's messages name an argument as Python spells it, in backticks.
_ARGUMENT = re.compile(r'`(?P<name>[a-z_]+)(?:=(?:"(?P<text>[^"`]*)"|(?P<switch>True|False)))?`')
_FLAGS = {
    "header=False": "--no-header",
    "day_first=False": "--month-first",
    "stream=False": "--no-stream",
    "augment=False": "--no-augment",
    "ids": "--id",
    "pos_label": "--positive",
    "groups": "--group",
    "hidden_layers": "--layers",
    "n_jobs": "--threads",
    "random_state": "--seed",
    "sample_weight": "--weight",
}
_SAME_NAMES = {
    "header", "separator", "decimal", "day_first", "encoding", "sheet",
    "target", "drop", "categorical", "weight", "group", "time", "image_shape", "task",
    "effort", "activation", "optimizer", "learning_rate", "batch_size", "epochs", "class_weight", "seed",
    "init",
    "time_limit", "device", "checkpoint", "resume", "stream", "test", "threshold", "coverage", "preview",
}  # fmt: skip


def say(message: str) -> None:
    with suppress(BrokenPipeError):  # nobody is listening, which is no reason to abandon a model
        print(printable(_ARGUMENT.sub(_as_flag, message)), file=sys.stderr)


def show_text(text: str) -> None:
    print(printable(text))


def show_json(facts: dict[str, Any]) -> None:
    print(json.dumps(facts, default=str))


def show_results(results: Results, as_json: bool, **more: Any) -> None:
    scores, baseline, rows, _, is_weighted = results.evaluation
    target = results.model.target
    scored_on = results.scored_on + " of the training data" * results.is_held_out
    if as_json:
        if results.is_held_out:
            say(f'With no --test, "test" holds the scores on {scored_on}.')
        facts = {
            "task": results.model.task,
            "scored_on": results.scored_on,
            "rows": rows,
            "test_is_held_out": results.is_held_out,
            "weighted": is_weighted,
        }
        if target.threshold:
            facts |= {"threshold": target.threshold, "pos_label": target.pos_label}
        groups = {"test": scores, "baseline": baseline, "held_out": results.model.record.scores}
        show_json(facts | {name: _finite(each) for name, each in groups.items()} | more)
    elif not scores:
        print("There were too few rows to hold any out, so there are no scores.")
    else:
        show_text(f"{'Weighted scores' if is_weighted else 'Scores'} on {scored_on}, {rows:,} rows")
        print(f"{'':<18}{'model':>18}{'constant answer':>18}")
        for name, score in scores.items():
            constant = _shown(name, baseline[name]) if name in baseline else ""
            print(f"{name:<18}{_shown(name, score):>18}{constant:>18}".rstrip())
        if rule := target.threshold_in_words():
            show_text(rule)


def _as_flag(argument: re.Match[str]) -> str:
    name, text = argument["name"], argument["text"]
    flag = _FLAGS.get(argument[0].strip("`")) or _FLAGS.get(name)
    if not flag and name not in _SAME_NAMES:
        return argument[0]
    flag = flag or "--" + name.replace("_", "-")
    return flag if text is None else f"{flag} {shlex.quote(text)}"


def _shown(name: str, score: float) -> str:
    """Errors are in the target's own units, which may be of any size."""
    return f"{score:.5g}" if name in ("rmse", "mae") and score < 1 else f"{score:z,.4f}"


def _finite(scores: dict[str, float]) -> dict[str, float | None]:
    return {name: score if math.isfinite(score) else None for name, score in scores.items()}
