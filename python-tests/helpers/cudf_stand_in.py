"""What Shardwood uses of cuDF. `upload` puts a NumPy array on a GPU, or pretends to."""

from types import SimpleNamespace

import numpy as np


class Series:
    """Its nulls are in a bit mask, over arbitrary values.

    As in cuDF, a slice from row `offset` on has the slice's values but the whole column's mask.
    """

    __module__ = "cudf.core.series"

    def __init__(self, upload, values, present, offset=0):
        self._own_rows = upload, values[offset:], present[offset:]
        self._column = SimpleNamespace(offset=offset)
        self.dtype, self.shape = values.dtype, values[offset:].shape
        self.has_nulls = not present[offset:].all()
        self.values = upload(np.where(present, values, 1).astype(values.dtype)[offset:])
        self.mask = upload(np.packbits(present, bitorder="little"))

    def __len__(self):
        return self.shape[0]

    @property
    def __cuda_array_interface__(self):
        mask = {"mask": self.mask} if self.has_nulls else {}
        return self.values.__cuda_array_interface__ | mask

    def copy(self, deep):
        return Series(*self._own_rows) if deep else self


class DataFrame:
    """The rows of a pandas frame from `offset` on."""

    __module__ = "cudf.core.dataframe"

    def __init__(self, upload, frame, offset=0):
        self.upload, self.frame, self.offset = upload, frame, offset
        self.shape, self.columns = frame.iloc[offset:].shape, frame.columns

    def __getitem__(self, name):
        column = self.frame[name]
        present = column.notna().to_numpy()
        if column.dtype.name != "category":
            return Series(self.upload, column.to_numpy(), present, self.offset)
        codes = Series(self.upload, column.cat.codes.to_numpy(), present, self.offset)
        return SimpleNamespace(dtype=column.dtype, cat=SimpleNamespace(codes=codes))

    def head(self, n):
        return SimpleNamespace(to_pandas=lambda: self.frame.iloc[self.offset :].head(n))
