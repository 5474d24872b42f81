"""Table files, as people save them, to cells and back. Nothing here decides what a cell means."""

from hotprop.data.files.folders import count_tables
from hotprop.data.files.options import FileLayout, ReadOptions
from hotprop.data.files.table_files import TableFiles
from hotprop.data.files.writer import writing_table

__all__ = ["FileLayout", "ReadOptions", "TableFiles", "count_tables", "writing_table"]
