"""Each command takes its parsed arguments by name, calls the library, and prints the result.

Imports stand inside the commands, so that each waits only for what it needs.
"""

import sys
from pathlib import Path
from typing import Any

from hotprop.cli.console import say, show_json, show_results, show_text


def demo(**arguments: Any) -> None:
    from hotprop.cli.demo import run_demo

    run_demo(**arguments, progress=sys.stderr.isatty())


def train(output: Path | None, json: bool, **arguments: Any) -> None:
    from hotprop.files import unused_name
    from hotprop.workflows.training import train

    output = output or unused_name(Path("model.safetensors"))
    results = train(output=output, log=say, progress=sys.stderr.isatty(), **arguments)
    show_results(results, json, model=str(output))


def predict(**arguments: Any) -> None:
    from hotprop.workflows.prediction import predict

    predict(log=say, **arguments)


def evaluate(json: bool, **arguments: Any) -> None:
    from hotprop.workflows.evaluation import evaluate

    show_results(evaluate(log=say, **arguments), json)


def inspect(model: Path, json: bool) -> None:
    from hotprop.model.description import describe, facts_of
    from hotprop.storage.model_file import load

    if json:
        show_json(facts_of(load(model)))
    else:
        show_text(describe(load(model)))


def export(model: Path, output: Path, quantiles: list[float] | None) -> None:
    from hotprop.files import check_outputs
    from hotprop.storage.export import export_onnx
    from hotprop.storage.model_file import load

    loaded = load(model)
    check_outputs([(output, "ONNX")], [model])
    export_onnx(loaded, output, quantiles)
    say(f"Wrote {output}.")


def draw(model: Path, port: int, no_browser: bool) -> None:
    from hotprop.draw import serve
    from hotprop.storage.model_file import find_model

    serve(find_model(model)[0], port=port, open_browser=not no_browser)
