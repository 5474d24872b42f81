"""A table's encoding, fitted as a fit in memory would fit it."""

import numpy as np

from hotprop.data.frames import as_chunk
from hotprop.encoding.fitting import fit_encoding
from hotprop.encoding.survey import infer_schema


def fitted(X, y=None, categorical=(), **options):
    chunk = as_chunk(X)
    y_true = None if y is None else np.reshape(y, (len(y), -1))
    return fit_encoding(infer_schema(chunk, categorical), chunk.rows, [(chunk, y_true)], **options)


def encoding_of(X, y=None, **options):
    return fitted(X, y, **options).encoding


def kinds_of(X, y=None, **options):
    return [column.kind for column in encoding_of(X, y, **options).columns]
