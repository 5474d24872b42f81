"""Which of a folder's files are tables, to judge by their names."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from hotprop.data.files.input_file import InputFile
from hotprop.errors import DataError
from hotprop.files import PathLike

_TABLE = re.compile(r"(?i).*\.(parquet|parq|pq|xlsx|(csv|tsv|jsonl|ndjson)(\.gz)?)")
_PERHAPS_TABLE = re.compile(r"(?i).*\.(npy|npz|(json|txt|dat|data|tab)(\.gz)?)|[^.]*(\.gz)?")
_PROSE = re.compile(r"(?i)(readme|licen[cs]e)([-_.].*)?|.*\.(md|markdown)")
_BOOKKEEPING = (".", "_", "~$")  # such as Spark's _SUCCESS and _temporary, and Excel's lock files
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def count_tables(folder: PathLike) -> int:
    """How many files in the folder, or below it, have a suffix that only tables have."""
    return sum(bool(_TABLE.fullmatch(file.name)) for file in _visible_files(Path(folder)))


def find_files(path: Path) -> tuple[list[InputFile], list[Path]]:
    """The files at `path` that may be tables, and the others that the user should hear of."""
    if str(path) != "-" and not path.exists():
        raise DataError(f"There is no file or folder {path}.")
    if str(path) == "-" or not path.is_dir():
        return [InputFile(path)], []
    found = []
    skipped = []
    for file in sorted(_visible_files(path), key=_natural_order):
        is_table = _TABLE.fullmatch(file.name)
        if not is_table and _PROSE.fullmatch(file.name):
            continue
        if is_table or (_PERHAPS_TABLE.fullmatch(file.name) and file.is_file()):
            pairs = (part.partition("=") for part in file.relative_to(path).parts[:-1])
            partition = {unquote(n): "" if v == _NO_VALUE else unquote(v) for n, sign, v in pairs if sign}
            found.append(InputFile(file, partition, is_optional=not is_table))
        else:
            skipped.append(file)
    if not found:
        raise DataError(f"The folder {path} holds no Parquet, CSV, TSV, JSON Lines or xlsx files.")
    return found, skipped


def _visible_files(folder: Path) -> Iterator[Path]:
    for file in folder.rglob("*"):
        parts = file.relative_to(folder).parts
        if not (any(part.startswith(_BOOKKEEPING) and "=" not in part for part in parts) or file.is_dir()):
            yield file


def _natural_order(file: Path) -> tuple[list[list[str | int]], Path]:
    """So that part-2 comes before part-10."""
    pieces = (re.split("([0-9]+)", part) for part in file.parts)
    return [[int(piece) if at % 2 else piece for at, piece in enumerate(each)] for each in pieces], file
