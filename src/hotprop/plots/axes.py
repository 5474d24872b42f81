"""Where a plot is drawn. matplotlib is optional, so it is imported only here, and only when needed."""

from typing import TYPE_CHECKING

from hotprop.extras import require_library

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    require_library("matplotlib", "plot", "A plot")
    import matplotlib.pyplot as plt

    return plt.figure(layout="constrained").add_subplot()


def shortened(value: object, length: int) -> str:
    """One printable line. A long one loses its middle, since names often differ only at one end."""
    text = str(value)
    if len(text) > length:
        text = f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"
    return "".join(letter if letter.isprintable() else " " for letter in text)


def literal(value: object, length: int = 20) -> str:
    """A user's name for something, escaped so that matplotlib doesn't read it as mathematics."""
    return shortened(value, length).replace("$", r"\$")


def diagonal(ax: Axes, through: float = 0) -> None:
    ax.axline((through, through), slope=1, color="grey", linestyle="--", linewidth=1)
