import os
import signal

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from fastrbf import RBFClassifier, RBFRegressor

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def data(rng):
    X = rng.uniform(-1, 1, (100_000, 3))
    return X, np.sin(3 * X[:, 0]) * X[:, 1] + 0.1 * rng.normal(size=len(X))


@pytest.mark.parametrize(
    "options",
    [{}, {"alpha": 1e-8, "spread": 0.7, "symmetry": "even", "boundary": ([[1, 1, 1]], 0)}],
)
def test_a_cluster_fits_as_one_machine_does(options, client, data, rng):
    (X, y), weights = data, rng.integers(0, 3, 100_000)
    lazy = da.from_array(X, (7000, 2)), da.from_array(y, 30_000), da.from_array(weights, 9000)
    alone = RBFRegressor(max_candidates=150, **options).fit(X, y, weights)
    model = RBFRegressor(max_candidates=150, **options).fit(*lazy)
    assert_allclose(model.predict(X), alone.predict(X), atol=1e-6 * np.ptp(y))


def test_prediction_is_lazy(client, data):
    X, y = (a[:300] for a in data)
    model, lazy = RBFRegressor().fit(X, y), da.from_array(X, (70, 2))
    for call in model.predict, model.gradient, lambda A: model.predict(A, return_std=True)[1]:
        result = call(lazy)
        assert isinstance(result, da.Array) and result.shape == call(X).shape
        assert_allclose(result.compute(), call(X))
    failing = model.predict(lazy * np.nan)
    with pytest.raises(ValueError, match="`X`"):
        failing.compute()


def test_a_classifier_and_chunks_of_unknown_size(client, data):
    X, y = (da.from_array(a[:20_000], 3000) for a in data)
    keep = X[:, 2] > 0
    model = RBFClassifier(max_candidates=50).fit(X[keep], y[keep] > 0)
    X, y = X[keep].compute(), y[keep].compute()
    alone = RBFClassifier(max_candidates=50).fit(X, y > 0)
    assert_array_equal(model.predict(da.from_array(X, 999)).compute(), alone.predict(X))


def test_rows_stay_on_the_workers(client, peak_bytes):
    X = da.random.default_rng(0).random((4_000_000, 3), chunks=(250_000, 3))
    model = RBFRegressor(spread=0.5, max_candidates=30)
    assert peak_bytes(lambda: model.fit(X, X[:, 0])) < X.nbytes / 2


def test_a_bad_row_on_a_worker_is_reported(client, data):
    X, y = data
    y[-1] = np.nan
    with pytest.raises(ValueError, match="`y`"):
        RBFRegressor(spread=1, max_candidates=20).fit(da.from_array(X), da.from_array(y))


def test_a_worker_killed_during_the_fit(client, data, tmp_path):
    (X, y), marks = data, str(tmp_path)

    def read(block, block_id=None):
        """The first read of block 5 is for the sample. The second, for its summary, kills."""
        if block_id[0] == 5:
            reads = len(os.listdir(marks))
            open(os.path.join(marks, str(reads)), "w").close()
            if reads == 1:
                os.kill(os.getpid(), signal.SIGKILL)
        return block

    lazy = da.from_array(X, (10_000, 3)).map_blocks(read, meta=np.empty((0, 3)))
    before = set(client.run(os.getpid).values())
    model = RBFRegressor(spread=0.7, max_candidates=100).fit(lazy, da.from_array(y, 10_000))
    assert before - set(client.run(os.getpid).values())
    alone = RBFRegressor(spread=0.7, max_candidates=100).fit(X, y)
    assert_allclose(model.predict(X), alone.predict(X), atol=1e-6 * np.ptp(y))


@pytest.mark.parametrize(
    "form",
    [
        lambda names: names,
        lambda names: names.astype(object),
        list,
        lambda names: da.from_array(names, 70),
        lambda names: da.from_array(names[:, None], 70),
        lambda names: names[:, None],
    ],
)
@pytest.mark.filterwarnings("ignore:A column-vector")
def test_labels_beside_a_dask_array_are_as_with_numpy(form, data):
    X, names = data[0][:300], np.where(data[1][:300] > 0, "up", "down")
    model = RBFClassifier().fit(lazy := da.from_array(X, (90, 2)), form(names))
    assert_array_equal(model.predict(lazy).compute(), RBFClassifier().fit(X, names).predict(X))
