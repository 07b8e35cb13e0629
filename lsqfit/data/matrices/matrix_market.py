"""Matrix Market files. Their entries go through our own reader: scipy's takes 1.0D+03 for 1, without a word."""

import re

import numpy as np

from lsqfit.data.dataset import Dataset
from lsqfit.data.matrices.holes import without_holes
from lsqfit.data.source import Source
from lsqfit.data.table import Block, Request
from lsqfit.errors import DataError
from lsqfit.numerics.arrays import Floats
from lsqfit.options import Reading

_HEADER = (
    rb"(?:\xef\xbb\xbf)?%%MatrixMarket[ \t]+matrix[ \t]+(coordinate|array)[ \t]+(real|double|integer|pattern)[ \t]+"
    rb"(general|symmetric|skew-symmetric)\s*?\n(?:[ \t]*+(?:%[^\n]*)?\r?\n)*+"
    rb"[ \t]*(\d{1,18})[ \t]+(\d{1,18})(?:[ \t]+(\d{1,18}))?\s*?(?:\n|$)"
)
_MIRROR = {"general": 0, "symmetric": 1, "skew-symmetric": -1}


def is_matrix_market(source: Source) -> bool:
    return b"%%matrixmarket" in source.head()[:20].lower()


class MatrixMarket:
    """Knows the shape before anything is allocated."""

    def __init__(self, source: Source) -> None:
        header = re.match(_HEADER, source.head(), re.IGNORECASE)
        if (
            header is None
            or (header[1].lower() == b"coordinate") != bool(header[6])
            or not int(header[4]) * int(header[5])
        ):
            raise DataError(f"{source.name}: the Matrix Market header must describe a real matrix, and give its size.")
        self._source, self._skip = source, header[0].rstrip().count(b"\n") + 1
        self._is_pattern, self._mirror = header[2].lower() == b"pattern", _MIRROR[header[3].lower().decode()]
        self.shape, self.listed = (int(header[4]), int(header[5])), header[6] and int(header[6])
        if self._mirror and self.shape[0] != self.shape[1]:
            raise DataError(f"{source.name}: a symmetric Matrix Market matrix must be square.")

    def read(self, reading: Reading) -> Floats:
        matrix, (rows, columns) = np.zeros(self.shape), self.shape
        if self.listed == 0:
            return matrix
        with Dataset(self._source, reading._replace(skip=self._skip, delimiter=" ", header=False, decimal=".")) as body:
            request = Request(tuple(each.name for each in body.table().columns))
            entries = Block.joined(list(body.map(request, lambda block: without_holes(body, block))))
            values = list(entries.numbers.values())
            if self.listed is not None:
                count, width = self.listed, 3 - self._is_pattern
            else:
                count, width = rows * (rows + self._mirror) // 2 if self._mirror else rows * columns, 1
            if (len(entries.places), len(values)) != (count, width):
                raise DataError(
                    f"{self._source.name}: the Matrix Market header promises {count:,} lines of {width}, "
                    f"but there are {len(entries.places):,} of {len(values)}."
                )
            if self.listed is not None:
                outside = [
                    (index < 1) | (index > size) | (index % 1 != 0)
                    for index, size in zip(values, self.shape, strict=False)
                ]
                if np.any(outside):
                    place = body.place(entries.places[outside[0] | outside[1]][:1].tolist())
                    raise DataError(f"{place}: the position is not within the {rows:,} × {columns:,} matrix.")
                np.add.at(
                    matrix, (values[0].astype(int) - 1, values[1].astype(int) - 1), 1 if self._is_pattern else values[2]
                )
            elif self._mirror:
                matrix.T[np.triu_indices(rows, self._mirror < 0)] = values[0]
            else:
                matrix[:] = values[0].reshape(columns, rows).T
        return matrix + self._mirror * (matrix - np.diag(matrix.diagonal())).T if self._mirror else matrix
