"""A table, whose cells the measures see as numbers, and a model such as scikit-learn's gets as they were."""

import zlib
from typing import Any

import numpy as np
import pandas as pd


class Table:
    """Of a DataFrame, an array of objects, or a list of texts. A cell that is no number stands as a row that has it."""

    def __init__(self, given: Any) -> None:
        self._given, self.checksum = given, 0
        self._is_one_column = np.ndim(given if hasattr(given, "ndim") else np.array(given[:1], object)) == 1
        self._frame = pd.Series(given).to_frame() if self._is_one_column else pd.DataFrame(given).infer_objects()
        self.numbers, self.categorical, self.texts = np.empty(self._frame.shape), list[int](), list[int]()
        for place, (_, column) in enumerate(self._frame.items()):
            if column.dtype.kind in "biuf" and not (column.dtype.kind in "iu" and (column.abs() > 2**53).any()):
                self.numbers[:, place] = column.to_numpy(float, na_value=np.nan)
                continue
            codes, names = pd.factorize(np.array(list(map(repr, column)), object))
            self.numbers[:, place] = np.unique(codes, return_index=True)[1][codes]
            self.checksum = zlib.crc32("".join(names).encode(), self.checksum)
            self.categorical.append(place)
            self.texts += [place] * (2 * len(names) > len(codes))  # too many to compare examples by

    def as_given(self, batch: np.ndarray) -> Any:
        columns = []
        for place, (_, column) in enumerate(self._frame.items()):
            cells = pd.Series(batch[:, place], dtype=float)
            if place in self.categorical:
                cells = column.iloc[cells.astype(int)].reset_index(drop=True)
            elif column.dtype.kind == "f" or not (cells % 1).any():  # else they have been mixed
                cells = cells.astype(column.dtype)
            columns.append(cells.rename(column.name))
        if self._is_one_column:
            return columns[0] if isinstance(self._given, pd.Series) else columns[0].tolist()
        frame = pd.concat(columns, axis=1)
        return frame if isinstance(self._given, pd.DataFrame) else frame.to_numpy(getattr(self._given, "dtype", object))
