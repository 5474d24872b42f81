"""Every command's arguments. Nothing heavy is imported here, so that --help is instant."""

import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, RawDescriptionHelpFormatter
from pathlib import Path

from hotprop import __version__
from hotprop.wording import printable

TYPE_CHECKING = False  # importing typing would add a fifteenth to the time of --help
if TYPE_CHECKING:
    from typing import NoReturn

_EXAMPLES = """examples:
  hotprop demo
  hotprop train sales.csv --target price -o model.safetensors --report report.html
  hotprop predict model.safetensors new.csv -o predictions.csv
  hotprop train mnist -o digits.safetensors
  hotprop predict digits.safetensors photo.jpg"""
_COLUMNS = (
    "COL is a name, a position (1 is the first, -1 the last), a pattern such as 'Class*', "
    "or several of those with commas between."
)
_LABELLED = "tables (- is standard input), IDX files, a folder of images by class, mnist or fashion-mnist"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))  # it may quote a file's name


def build_parser() -> ArgumentParser:
    parser = _Parser(
        "hotprop",
        description="Fully connected neural networks for tables and small images.",
        epilog=_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"hotprop {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name, operands, summary, add_arguments in (
        ("demo", "", "learn to read handwritten digits, with nothing to download", _demo),
        ("train", " DATA...", "train a model on a table or on images", _train),
        ("predict", " MODEL DATA...", "predict for new rows or images", _predict),
        ("evaluate", " MODEL DATA...", "score a model on labelled data", _evaluate),
        ("inspect", " MODEL", "describe a model", _inspect),
        ("export", " MODEL OUT.onnx", "write a model as ONNX", _export),
        ("draw", " MODEL", "draw in a browser, and watch a model of images respond", _draw),
    ):
        usage = f"%(prog)s{operands} [options]"
        description = f"{summary[0].upper()}{summary[1:]}."
        add_arguments(commands.add_parser(name, help=summary, usage=usage, description=description))
    return parser


def _demo(parser: ArgumentParser) -> None:
    _add_training(parser, "where to save the model (default: nowhere)")
    _add_results(parser)


def _train(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", nargs="+", help=_LABELLED)
    parser.add_argument("--test", metavar="DATA", nargs="+", help="data to score on (default: held-out rows)")
    _add_training(parser, "where to save the model (default: a new model.safetensors)")
    parser.add_argument("--init", metavar="MODEL", type=Path, help="carry on from this model's weights")
    _add_results(parser)
    _add_threshold(parser)

    add = parser.add_argument_group("columns", _COLUMNS).add_argument
    for option, meaning in (
        ("--target", "what to predict (default: the column named target, label, class or y, else the last)"),
        ("--drop", "columns to leave out"),
        ("--categorical", "columns whose numbers are codes, not amounts"),
    ):
        add(option, metavar="COL", action="append", default=[], help=f"{meaning}; may repeat")
    tasks = ("classification", "regression", "binary", "multiclass", "multilabel")
    add("--task", choices=tasks, metavar="TASK", help="classification or regression (default: by the target)")
    add("--weight", metavar="COL", help="how much each row counts")
    add("--group", metavar="COL", help="hold out rows of one group, such as a patient, together")
    add("--time", metavar="COL", help="hold out the latest rows")
    add("--image-shape", metavar="HxW[xC]", type=_image_shape, help="each row holds an image's pixels")

    add = parser.add_argument_group("overriding the recipe").add_argument
    add("--layers", dest="hidden_layers", metavar="N,N,...", type=_widths, help="the hidden layers' widths")
    add("--activation", metavar="NAME", help="such as relu, silu or tanh")
    add("--optimizer", metavar="NAME", help="adam or sgd")
    add(
        "--learning-rate", "--lr", metavar="RATE", type=float, help="its peak; on tables, about 0.005 to 0.01"
    )
    add("--dropout", metavar="SHARE", type=float, help="usually 0 to 0.3")
    add("--weight-decay", metavar="DECAY", type=float, help="usually 0.02 to 1")
    add("--n-networks", "--networks", metavar="N", type=int, help="how many the model has")
    add(
        "--loss",
        metavar="NAME",
        help="for regression: auto (default), squared_error, absolute_error, poisson, gamma, "
        "tweedie[:POWER] or pinball[:LEVEL]",
    )
    add("--batch-size", metavar="N", type=int)
    add("--epochs", metavar="N", type=int)
    add("--class-weight", choices=["balanced"], help="make every class count equally")
    add("--no-augment", dest="augment", action="store_false", help="don't shift and warp training images")

    add = parser.add_argument_group("large jobs").add_argument
    add("--time-limit", metavar="SECONDS", type=float, help="shorten training to fit")
    add("--device", default="cpu", help="cpu (default) or cuda")
    add("--checkpoint", metavar="PATH", type=Path, help="keep the state of training here as it goes")
    add("--resume", action="store_true", help="carry on from --checkpoint")
    add(
        "--stream", action=BooleanOptionalAction, help="read in pieces (default: several tables or a big one)"
    )
    _add_reading(parser)


def _predict(parser: ArgumentParser) -> None:
    _add_model(parser)
    add = parser.add_argument
    add("data", metavar="DATA", nargs="+", help="tables (- is standard input), images, IDX files or folders")
    add(
        "-o",
        "--output",
        type=_unless_dash,
        help=".csv, .tsv, .jsonl, .parquet or .xlsx (default: CSV on stdout)",
    )
    add(
        "--id",
        dest="ids",
        metavar="COL",
        action="append",
        default=[],
        help="a column to carry through; may repeat",
    )
    add("--coverage", metavar="SHARE", type=_share, help="of a regression's intervals (default: 0.9)")
    _add_quantiles(parser, "a regression's quantiles to write too, such as 0.1,0.9")
    add("--preview", metavar="PNG", type=Path, help="save a picture of the images as the network saw them")
    _add_threshold(parser)
    _add_reading(parser)


def _evaluate(parser: ArgumentParser) -> None:
    _add_model(parser)
    add = parser.add_argument
    add("data", metavar="DATA", nargs="+", help=_LABELLED)
    add("--target", metavar="COL", action="append", default=[], help="the truth (default: as in training)")
    add("--weight", metavar="COL", help="how much each row counts")
    _add_results(parser)
    _add_threshold(parser)
    _add_reading(parser)


def _inspect(parser: ArgumentParser) -> None:
    _add_model(parser)
    _add_json(parser)


def _export(parser: ArgumentParser) -> None:
    _add_model(parser)
    parser.add_argument("output", metavar="OUT.onnx", type=Path)
    _add_quantiles(parser, "a regression's quantiles, as a second output, such as 0.05,0.95")


def _draw(parser: ArgumentParser) -> None:
    _add_model(parser)
    parser.add_argument("--port", type=_port, default=0, help="on 127.0.0.1 (default: any that is free)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def _add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="a saved model")


def _add_training(parser: ArgumentParser, output_help: str) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="MODEL", type=Path, help=output_help)
    add("--effort", default="balanced", help="fast, balanced (default) or best")
    add("--seed", metavar="N", type=_whole_number, default=0, help="the same seed gives the same model")
    add("--threads", dest="n_jobs", metavar="N", type=int, help="the most cores to use (default: all)")


def _add_results(parser: ArgumentParser) -> None:
    parser.add_argument("--report", metavar="HTML", type=Path, help="write a page of scores and plots")
    _add_json(parser)


def _add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _add_quantiles(parser: ArgumentParser, meaning: str) -> None:
    parser.add_argument("--quantiles", metavar="Q,Q,...", type=_shares, help=meaning)


def _add_threshold(parser: ArgumentParser) -> None:
    meaning = "the probability above which the positive class is the answer (default: as in training, or 0.5)"
    parser.add_argument("--threshold", metavar="P", type=_share, help=meaning)
    meaning = "the class that --threshold belongs to (default: the one that says yes, or else the rarer)"
    parser.add_argument("--positive", metavar="CLASS", dest="pos_label", help=meaning)


def _add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading tables", "Needed only where a file is ambiguous.").add_argument
    add("--header", action=BooleanOptionalAction, help="whether the first row names the columns")
    add("--separator", metavar="CHAR", help="one character, tab or space")
    add("--decimal", metavar="CHAR", help="the decimal mark: . or ,")
    add("--day-first", action="store_true", default=None, help="01/02/2024 is in February")
    add("--month-first", dest="day_first", action="store_false", default=None, help="it is in January")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8, or as in training)")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")


def _matching(pattern: str, text: str, wanted: str) -> list[int]:
    if not re.fullmatch(pattern, text):
        raise ArgumentTypeError(f"{text!r} is not {wanted}")
    return [int(digits) for digits in re.findall("[0-9]+", text)]


def _whole_number(text: str) -> int:
    return _matching("[0-9]{1,18}", text, "a whole number, 0 or more")[0]


def _widths(text: str) -> list[int]:
    return _matching("([1-9][0-9]*([-,x ]+[1-9][0-9]*)*)?", text, "a list of widths such as 256,128")


def _image_shape(text: str) -> tuple[int, ...]:
    return tuple(_matching("[1-9][0-9]*([xX×,][1-9][0-9]*){1,2}", text, "a shape such as 28x28 or 32x32x3"))


def _unless_dash(text: str) -> Path | None:
    return None if text == "-" else Path(text)


def _port(text: str) -> int:
    if (port := _whole_number(text)) > 65535:
        raise ArgumentTypeError("the highest port is 65535")
    return port


def _share(text: str) -> float:
    if not (re.fullmatch(r"0?\.[0-9]+|[0-9.]+e-[0-9]+", text) and 0 < float(text) < 1):
        raise ArgumentTypeError(f"{text!r} is not a number between 0 and 1, such as 0.9")
    return float(text)


def _shares(text: str) -> list[float]:
    return [_share(each) for each in re.split("[,; ]+", text.strip())]
