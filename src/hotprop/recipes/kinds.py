"""The kinds of network that race on a table, and how each effort runs that race.

The first kind follows RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024). The others were chosen, from
about 200 drawn at random, for what they add to it on public tables.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from hotprop.ensemble.member_inputs import Reading


@dataclass(frozen=True)
class Kind:
    """The rates and decays are factors on those of `layerwise_adam`."""

    name: str
    hidden: tuple[int, ...] = (64, 64, 64)
    activation: str = "silu"
    epochs: float = 14
    min_steps: float = 500  # so a small table gets more epochs
    dropout: float = 0.0
    label_smoothing: float = 0.01  # it bounds large classes' logits, which would drown out a small class
    rate: float = 1.0
    decay: float = 1.0
    scale_rate: float = 1.0
    scale_decay: float = 3.0
    table_rate: float = 1.0
    table_decay: float = 1.0
    bag_rate: float = 1.0
    fades: bool = False  # whether dropout and decay wind down over the second half
    reading: Reading = field(default_factory=Reading)

    def longer(self) -> Kind:
        """For a table on which this kind was still gaining when it ended."""
        return replace(
            self,
            name=f"long {self.name}",
            hidden=tuple(16 * round(1.5 * width / 16) for width in self.hidden),
            epochs=2.5 * self.epochs,
            min_steps=3.5 * self.min_steps,
            fades=True,
        )


STANDARD = Kind("standard", (96, 96), dropout=0.1, rate=1.25, fades=True, reading=Reading(statistics=False))
DEEP = Kind("deep", epochs=16, min_steps=600, rate=1.5, decay=0.25, scale_decay=10, table_decay=15)
SMOOTH = Kind(
    "smooth", label_smoothing=0.002, epochs=12, rate=2, decay=3, scale_decay=10, table_rate=2, table_decay=10
)
RELU = Kind(
    "ReLU",
    (96, 96),
    "relu",
    dropout=0.1,
    rate=1.5,
    decay=2,
    scale_rate=0.5,
    scale_decay=10,
    table_decay=2,
    reading=Reading(all_vectors=True),
)
SHALLOW = Kind(
    "shallow",
    (96,),
    "relu",
    epochs=16,
    min_steps=800,
    dropout=0.2,
    label_smoothing=0.001,
    decay=2,
    scale_decay=10,
    table_rate=4,
    table_decay=6,
)
STEPPED = replace(
    SHALLOW,
    name="stepped",
    activation="silu",
    dropout=0.05,
    label_smoothing=0.0001,
    rate=0.7,
    decay=1,
    table_rate=0.3,
    table_decay=0.5,
    reading=Reading(start="steps"),
)
WAVY = replace(DEEP, name="wavy", table_decay=2, reading=Reading(start="waves"))
SCREENED = Kind(
    "screened",
    label_smoothing=0.002,
    epochs=12,
    min_steps=400,
    rate=1.5,
    decay=2,
    scale_decay=10,
    table_decay=10,
    reading=Reading(screened=True),
)
WHITENED = Kind(
    "whitened", decay=0.5, table_rate=0.3, table_decay=2, fades=True, reading=Reading(whitened=True)
)
LINEAR = Kind("linear", (), epochs=10, rate=2, fades=True, reading=Reading(relaxed=True))
LINEAR_TEXT = Kind(
    "linear with text", (), epochs=4, min_steps=200, reading=Reading(relaxed=True, bag_width=4)
)
TEXT = Kind("text", (64, 64), epochs=4, min_steps=200, dropout=0.1, reading=Reading(bag_width=8))
# The pilot that chooses a regression's loss.
QUICK = Kind("quick", (48, 48), epochs=4, min_steps=200, rate=2, scale_rate=3, scale_decay=1, table_decay=5)

KINDS = (STANDARD, DEEP, SMOOTH, SHALLOW, RELU, STEPPED, WAVY, SCREENED, WHITENED, LINEAR, TEXT, LINEAR_TEXT)


class Effort(NamedTuple):
    kinds: tuple[Kind, ...]
    members: tuple[int, int]  # folds, for a table small enough to hold out every row, and for a larger one
    max_kinds: int
    race_rows: int
    race_folds: int
    lengthenings: int  # how many times a leading kind may get a longer run
    spread_members: int
    spares: tuple[Kind, ...] = ()


def _variants(count: int) -> tuple[Kind, ...]:
    """The usual kinds with settings drawn at random, always the same."""
    random = np.random.default_rng(0)
    usual = (WAVY, STEPPED, DEEP, STANDARD, SMOOTH, WHITENED, RELU, SCREENED, SHALLOW, TEXT)

    def variant(number: int) -> Kind:
        kind = usual[number % len(usual)]
        factors = dict(zip(_DRAWN, np.exp(random.uniform(-1, 1, len(_DRAWN))).tolist(), strict=True))
        return replace(
            kind,
            name=f"{kind.name} {number // len(usual) + 2}",
            hidden=_LAYERS[random.integers(len(_LAYERS))] if kind.hidden[1:] else (192,),
            activation=("silu", "relu")[random.integers(2)],
            dropout=(0, 0.05, 0.2)[random.integers(3)],
            epochs=1.5 * kind.epochs,
            min_steps=1.5 * kind.min_steps,
            **{name: getattr(kind, name) * factor for name, factor in factors.items()},
        )

    return tuple(map(variant, range(count)))


_LAYERS = ((64, 64, 64), (48, 48, 48, 48), (128, 128), (128, 64, 64))
_DRAWN = ("decay", "scale_rate", "scale_decay", "table_rate", "table_decay", "bag_rate")
_VARIANTS = _variants(70)

_FAST = (
    replace(DEEP, decay=1, table_decay=5, min_steps=500),
    replace(SCREENED, epochs=8, min_steps=300, decay=2.5),
    replace(WHITENED, epochs=10, min_steps=400, rate=1.25),
    replace(LINEAR, epochs=6, min_steps=400),
    LINEAR_TEXT,
)

EFFORTS = {
    "fast": Effort(
        _FAST, members=(2, 2), max_kinds=2, race_rows=0, race_folds=1, lengthenings=0, spread_members=2
    ),
    "balanced": Effort(
        KINDS, members=(10, 8), max_kinds=4, race_rows=1200, race_folds=3, lengthenings=1, spread_members=4
    ),
    "best": Effort(
        (*KINDS, WAVY.longer(), STEPPED.longer(), *_VARIANTS[:10]),
        members=(20, 12),
        max_kinds=8,
        race_rows=2500,
        race_folds=8,
        lengthenings=2,
        spread_members=5,
        spares=_VARIANTS[10:],
    ),
}
