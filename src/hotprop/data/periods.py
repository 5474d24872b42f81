"""pandas's periods, which Arrow and Parquet hold as bare counts."""

from typing import Any

import numpy as np

from hotprop.formulas import Array

PERIOD = "pandas.period"
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
_NUMPY_UNITS = {"min": "m", "T": "m", "H": "h", "S": "s", "L": "ms", "U": "us", "N": "ns", "ME": "M"}


def period_starts(ordinals: Any, frequency: str) -> Array:
    """When each period of an Arrow array begins."""
    starts: Array = _starts(ordinals.fill_null(0).to_numpy(), frequency).astype("datetime64[us]")
    starts[ordinals.is_null().to_numpy(zero_copy_only=False)] = np.datetime64("NaT", "us")
    return starts


def _starts(ordinals: Any, frequency: str) -> Any:
    """pandas counts periods from 1970. A frequency such as Q-MAR or W-SUN says where years or weeks end."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if months := {"Y": 12, "A": 12, "Q": 3}.get(unit[0]):
        return (months * ordinals + _MONTHS.index(end or "DEC") - 11).astype("datetime64[M]")
    if unit == "W":
        return (7 * ordinals + _WEEKDAYS.index(end or "SUN") - 10).astype("datetime64[D]")
    if unit == "B":
        return np.busday_offset(np.datetime64(0, "D"), ordinals)
    return ordinals.astype(f"datetime64[{_NUMPY_UNITS.get(unit, unit)}]")
