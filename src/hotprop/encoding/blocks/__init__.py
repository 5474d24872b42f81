"""A block for each kind of column. It alone knows what the network gets for those columns."""

from hotprop.encoding.blocks.block import Block
from hotprop.encoding.blocks.categories import CategoryBlock
from hotprop.encoding.blocks.dates import DateBlock, TimeBlock
from hotprop.encoding.blocks.numbers import NumberBlock
from hotprop.encoding.blocks.sparse import SparseBlock

BLOCKS: dict[str, type[Block]] = {
    "number": NumberBlock,
    "date": DateBlock,
    "time": TimeBlock,
    "category": CategoryBlock,
    "sparse": SparseBlock,
}

__all__ = ["BLOCKS", "Block", "CategoryBlock", "DateBlock", "NumberBlock", "SparseBlock", "TimeBlock"]
