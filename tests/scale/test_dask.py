"""Fitting and predicting on a real scheduler and two worker processes, on loopback."""

import os
import signal
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV

import hotprop
from hotprop.encoding.labelled import Dataset
from hotprop.ensemble.options import Options
from hotprop.recipes.tables import fit_table

distributed = pytest.importorskip("distributed")

X, y = load_wine(return_X_y=True, as_frame=True)
SMALL = {"epochs": 4, "hidden_layers": [8], "n_jobs": 1}
MODEL = hotprop.Classifier(random_state=0, **SMALL)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    address = folder / "scheduler.json"
    shared = ["--scheduler-file", address, "--host", "127.0.0.1"]
    shared += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *command, *shared], cwd=folder)
        for command in (["scheduler", "--port", "0"], worker, worker)
    ]
    try:
        with distributed.Client(scheduler_file=str(address), timeout=120, set_as_default=True) as client:
            client.wait_for_workers(2, timeout=120)
            yield client
    finally:
        for process in processes:
            process.kill()
            process.wait()


def bits(model):
    model = getattr(model, "model_", model)
    networks = [network.parameters.flat.tobytes() for network in model.networks]
    return networks, model.record.histories, model.predict_proba(X).tobytes()


def tasks_done(client):
    return np.array([*client.run(lambda dask_worker: dask_worker.state.executed_count).values()])


def test_the_model_equals_the_local_one(client):
    before = tasks_done(client)
    with joblib.parallel_config("dask"):
        remote = clone(MODEL).fit(X, y)
    assert (tasks_done(client) - before).min() > 1  # the data, and at least one member
    assert bits(remote) == bits(clone(MODEL).fit(X, y))


def test_the_data_leaves_this_process_once(client, monkeypatch):
    wide = np.random.default_rng(0).integers(0, 2, (6000, 100)).astype(float)
    sent, write = [], distributed.comm.tcp.TCP.write

    async def counting(*arguments, **options):
        sent.append(await write(*arguments, **options))
        return sent[-1]

    monkeypatch.setattr(distributed.comm.tcp.TCP, "write", counting)
    with joblib.parallel_config("dask"):
        model = clone(MODEL).fit(
            wide, wide[:, :9].sum(1) > 4, validation=(wide[:50], wide[:50, :9].sum(1) > 4)
        )
    assert len(model.model_.networks) > 2
    assert 1 < sum(sent) / model.model_.encode(wide).nbytes < 1.5


def test_a_search_equals_the_local_one(client):
    search = GridSearchCV(MODEL, {"epochs": [1, 3]}, cv=2, scoring="neg_log_loss")
    local = clone(search).fit(X, y)
    with joblib.parallel_config("dask"):
        remote = search.set_params(n_jobs=-1).fit(X, y)
    assert_array_equal(remote.cv_results_["mean_test_score"], local.cv_results_["mean_test_score"])
    assert bits(remote.best_estimator_) == bits(local.best_estimator_)


@pytest.mark.parametrize(("least", "has_empty"), [(0, False), (1100, True)])
def test_a_model_predicts_in_partitions(least, has_empty, client):
    import dask.dataframe as dd

    table = X.assign(kind=np.where(X["ash"] > 2.3, "ashy", "clean"))
    model = clone(MODEL).fit(table, y)
    rows = dd.from_pandas(table, npartitions=6)
    rows = rows[rows["proline"] > least]
    assert (0 in rows.map_partitions(len).compute().tolist()) == has_empty
    expected = table[table["proline"] > least]

    def predict(part):
        return pd.Series(model.predict(part), index=part.index)

    assert_array_equal(rows.map_partitions(predict, meta=(None, int)).compute(), model.predict(expected))
    found = rows.map_partitions(model.predict_proba, meta=np.empty((0, 3))).compute()
    assert_array_equal(found, model.predict_proba(expected))


def test_a_workers_error_is_the_local_one(client):
    with joblib.parallel_config("dask"), pytest.raises(hotprop.DivergenceError, match="learning rate"):
        hotprop.Regressor(optimizer=hotprop.SGD(1e6), **SMALL).fit(X, y)


@pytest.mark.filterwarnings("ignore:.* tasks which were still being processed")
def test_ctrl_c_keeps_the_finished_members_for_resuming(client, tmp_path):
    def interrupt(share, note):
        raise KeyboardInterrupt

    def fit(**options):
        return fit_table(Dataset(X, y), True, Options(**SMALL, **options))

    notes, saving = [], {"checkpoint": tmp_path / "run", "resume": True}
    with joblib.parallel_config("dask"):
        with pytest.raises(KeyboardInterrupt):
            fit(progress=interrupt, **saving)
        resumed = fit(progress=lambda share, note: notes.append(note), **saving)
    assert bits(resumed) == bits(fit())
    assert len(notes) < len(resumed.networks)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")
def test_the_fit_outlives_a_worker(client, tmp_path):
    """It comes last, since it leaves one worker."""
    here, victim = os.getpid(), tmp_path / "victim"

    class Deadly(hotprop.Adam):
        def coefficients(self, rate, step):
            if os.getpid() != here and step.max() > 8 and not victim.exists():
                try:
                    victim.touch(exist_ok=False)
                    signal.raise_signal(signal.SIGKILL)
                except FileExistsError:  # the other worker got there first
                    pass
            return super().coefficients(rate, step)

    model = clone(MODEL).set_params(optimizer=Deadly(0.01), batch_size=32)
    with joblib.parallel_config("dask"):
        remote = clone(model).fit(X, y)
        assert victim.exists() and len(client.nthreads()) == 1
        alone = clone(model).fit(X, y)
    assert bits(remote) == bits(alone) == bits(model.fit(X, y))


def test_joblibs_own_processes_give_the_same_model():
    with joblib.parallel_config("loky", n_jobs=2):
        remote = clone(MODEL).fit(X, y)
    assert bits(remote) == bits(clone(MODEL).fit(X, y))
