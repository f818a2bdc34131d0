"""Data as other libraries hold them."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import jaxbern as jb


def weights(x, support=None, **options):
    return jb.fit(x, support, 5, "histogram", **options).density.weights


def test_value_counts(rng):
    x = pd.Series(rng.integers(1, 9, 50))
    tally = x.value_counts()
    assert_allclose(weights(tally.index, (0, 10), counts=tally), weights(x, (0, 10)), rtol=1e-6)


def test_xarray_columns_and_weights(rng):
    x, w = rng.random((2, 30))
    labelled = weights(xr.DataArray(x), (0, 1), sample_weight=xr.DataArray(w))
    assert_allclose(labelled, weights(x, (0, 1), sample_weight=w), rtol=1e-6)


@pytest.mark.parametrize(
    "table",
    [pa.table, lambda columns: xr.Dataset({name: ("row", a) for name, a in columns.items()})],
)
def test_tables_of_parts_keep_their_labels(table, rng):
    y = rng.dirichlet([5, 3, 2], 30)
    parts = jb.close(table(dict(zip("cab", 7 * y.T, strict=True))))
    assert jb.fit(parts, None, 5, "histogram").density.labels == ("c", "a", "b")
    assert_allclose(weights(parts), weights(y), rtol=1e-6)
    assert_allclose(weights(xr.DataArray(y)), weights(y), rtol=1e-6)


@pytest.mark.parametrize("kind", [object, "m8[s]"])
@pytest.mark.parametrize("second", [np.timedelta64(1, "s"), datetime.timedelta(seconds=1)])
def test_durations_need_a_unit(second, kind):
    with pytest.raises(ValueError, match="Divide each by one unit"):
        jb.fit(np.array([second, np.timedelta64(1, "h"), np.timedelta64(2, "D")], kind))
