"""A run that is killed and resumed ends with the bits of one that was left alone."""

import signal
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from core.problems import EMBEDDING, output_of, problem, start_python, trained
from numpy.testing import assert_array_equal
from sklearn.datasets import load_wine

import hotprop
from hotprop.encoding.labelled import Dataset
from hotprop.ensemble.options import Options
from hotprop.recipes.tables import fit_table
from hotprop.training import checkpoint, scheduler
from hotprop.training.checkpoint import Checkpoint

needs_sigkill = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")


def hurry(patch=setattr):
    """Save at every chance, and give several chances an epoch."""
    patch(checkpoint, "SHORTEST_PAUSE", 0)
    patch(checkpoint, "PAUSE_IN_SAVES", 0)
    patch(scheduler, "MAX_STEPS_AT_ONCE", 2)


@pytest.fixture
def path(tmp_path, monkeypatch):
    hurry(monkeypatch.setattr)
    return tmp_path / "run.checkpoint"


class Counter:
    """A progress function that calls `action` at the `limit`th report."""

    def __init__(self, limit=None, action=None):
        self.count, self.limit, self.action = 0, limit, action

    def __call__(self, share, note):
        self.count += 1
        if self.count == self.limit:
            self.action()


def crash():
    raise MemoryError


def run(**options):
    net, X, y = problem(widths=(EMBEDDING.outputs, 9, 3), embedding=EMBEDDING)
    optimizer = hotprop.Adam(0.05)
    hotprop.train(net, X, y, optimizer=optimizer, epochs=1)
    settings = {"epochs": 6, "batch_size": 7, "dropout": 0.2, "schedule": "cosine", "patience": 3}
    settings["distortion"] = hotprop.Distortion((2, 3, 1), shift=0.2)
    history = hotprop.train(
        net, X[:30], y[:30], optimizer=optimizer, validation=(X[30:], y[30:]), **settings | options
    )
    return net.parameters.flat.tobytes(), optimizer.state.tobytes(), optimizer.steps, history


def fit(time=None, **options):
    settings = {"epochs": 2, "batch_size": 48, "hidden_layers": [8], "n_jobs": 1}
    model = fit_table(Dataset(*load_wine(return_X_y=True), time=time), True, Options(**settings | options))
    networks = [network.parameters.flat.tobytes() for network in model.networks]
    return networks, model.record.histories, model.record.scores


def kill(function, path, after):
    process = start_python(
        f"""
        import signal, sys
        sys.path.insert(0, {str(Path(__file__).parents[1])!r})
        from scale.test_checkpoints import Counter, fit, hurry, run
        hurry()
        {function.__name__}(
            checkpoint={str(path)!r}, progress=Counter({after}, lambda: signal.raise_signal(signal.SIGKILL))
        )
        """
    )
    process.communicate(timeout=120)
    assert process.returncode == -signal.SIGKILL


@needs_sigkill
@pytest.mark.parametrize("function", [run, fit])
def test_a_killed_run_ends_with_the_same_bits(function, path):
    whole, rest = Counter(), Counter()
    expected = function(progress=whole)
    after = whole.count * 2 // 3
    kill(function, path, after)
    assert function(checkpoint=path, resume=True, progress=rest) == expected
    assert rest.count == whole.count - after + 1  # only the steps since the last save are repeated


@pytest.mark.parametrize(
    "options",
    [
        {"engine": "numpy"},
        {"precision": "bfloat16"},
        pytest.param({"engine": "torch"}, marks=pytest.mark.torch),
    ],
)
def test_a_run_resumes_from_every_point(options, path):
    expected, (result, attempts) = run(**options), finish_despite_crashes(run, 2, path, options)
    assert attempts > 6
    assert result == expected == run(checkpoint=path, resume=True, progress=Counter(1, crash), **options)


@pytest.mark.parametrize("options", [{"n_jobs": 2}, {"time": np.arange(178) * 37 % 178}])
def test_an_ensemble_resumes_again_and_again(options, path):
    expected, (result, attempts) = fit(**options), finish_despite_crashes(fit, 6, path, options)
    assert attempts > 1
    assert result == expected


def test_an_estimator_with_no_seed_resumes(tmp_path):
    X, y = load_wine(return_X_y=True)
    model, path = hotprop.Classifier(epochs=2, hidden_layers=[8], n_jobs=1), tmp_path / "run"
    first = model.fit(X, y, checkpoint=path).predict_proba(X)
    assert_array_equal(model.fit(X, y, checkpoint=path, resume=True).predict_proba(X), first)


def test_a_run_at_a_constant_rate_can_be_made_longer_but_not_shorter(path):
    net, X, y = problem()
    for epochs in range(1, 5):
        result = trained(net, X, y, epochs=epochs, checkpoint=path, resume=True)
    assert_array_equal(result, trained(net, X, y, epochs=4))
    with pytest.raises(hotprop.SettingError, match="more than 3 epochs"):
        trained(net, X, y, epochs=3, checkpoint=path, resume=True)


@pytest.mark.parametrize("pause", [{"time_limit": 0}, {"callback": lambda history: history.epochs == 2}])
def test_a_run_that_was_paused_carries_on(pause, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_STEPS_AT_ONCE", 2)
    path, expected = tmp_path / "run", run()
    for _ in range(4):
        assert run(checkpoint=path, resume=True, **pause)[-1].stop_reason in pause
    assert run(checkpoint=path, resume=True) == expected


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"epochs": 7},
        {"dropout": 0.1},
        {"batch_size": 8},
        {"schedule": lambda progress: 1 - progress},
        {"patience": 2},
    ],
    ids=lambda change: next(iter(change)),
)
def test_other_settings_are_refused_by_name(change, path):
    run(checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(hotprop.SettingError, match=f"differs in: {next(iter(change))}\\."):
        run(checkpoint=path, resume=True, **change)
    assert path.read_bytes() == before


def test_one_changed_cell_or_another_network_is_refused(path):
    net, X, y = problem()
    trained(net, X, y, checkpoint=path)
    with pytest.raises(hotprop.SettingError, match="differs in: network"):
        trained(*problem(activation="relu"), checkpoint=path, resume=True)
    X[17, 2] += 1e-9
    with pytest.raises(hotprop.SettingError, match="differs in: data"):
        trained(net, X, y, checkpoint=path, resume=True)


def test_an_ensemble_with_other_options_is_refused(path):
    fit(checkpoint=path)
    with pytest.raises(hotprop.SettingError, match="differs in: hidden_layers"):
        fit(checkpoint=path, resume=True, hidden_layers=[9])


@pytest.mark.parametrize("function", [run, fit])
def test_a_file_in_the_way_is_left_alone(function, path):
    path.write_text("my notes")
    with pytest.raises(hotprop.SettingError, match="already exists"):
        function(checkpoint=path)
    with pytest.raises(hotprop.ModelFileError, match="not a hotprop checkpoint"):
        function(checkpoint=path, resume=True)
    assert path.read_text() == "my notes"
    for options, message in [
        ({"resume": True}, "`resume` needs a `checkpoint`"),
        ({"checkpoint": path.parent}, "must be a file"),
        ({"checkpoint": path.parent / "absent" / "run"}, "Cannot write"),
    ]:
        with pytest.raises(hotprop.SettingError, match=message):
            function(progress=Counter(1, crash), **options)


def test_two_fresh_runs_cannot_share_a_path(path):
    first, second = Checkpoint(path, False, 0), Checkpoint(path, False, 1)
    first.save({"step": 1})
    with pytest.raises(hotprop.SettingError, match="already exists"):
        second.save({"step": 2})


def test_damage_to_any_byte_is_harmless_or_refused(path):
    Checkpoint(path, False, 0).save({"values": np.arange(5.0)})
    good, refused = path.read_bytes(), 0
    for place in range(len(good)):
        path.write_bytes(good[:place] + bytes([good[place] ^ 0x5A]) + good[place + 1 :])
        try:
            assert_array_equal(Checkpoint(path, True, 0).saved["values"], np.arange(5.0))
        except hotprop.ModelFileError:
            refused += 1
    assert refused > len(good) / 2


def test_saves_are_spaced_out(path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SHORTEST_PAUSE", 3600)
    writes = []
    monkeypatch.setattr(checkpoint, "_write", lambda *_: writes.append(1))
    for function in (run, fit):
        function(checkpoint=path)
    assert len(writes) == 4  # the first chance and the end of each


def test_plain_training_imports_none_of_this():
    code = """
        import sys, hotprop
        hotprop.train(hotprop.Network([1, 1], "binary"), [[0], [1]], [0, 1], engine="numpy")
        print({"joblib", "torch", "hotprop.training.checkpoint", "hotprop.engines.torch"} & {*sys.modules})
    """
    assert output_of(start_python(code)) == "set()"


def finish_despite_crashes(function, reports, path, options):
    """The result, and how many attempts it took when each crashed after so many reports of progress."""
    result, attempts = None, 0
    while result is None:
        attempts += 1
        with suppress(MemoryError):
            result = function(checkpoint=path, resume=True, progress=Counter(reports, crash), **options)
    return result, attempts


def test_a_checkpoint_of_another_version_is_refused_and_left_whole(tmp_path):
    path = tmp_path / "run.npz"
    np.savez(path, **{"hotprop-checkpoint-1": np.frombuffer(b"[{}, {}]", np.uint8)})
    before = path.read_bytes()
    with pytest.raises(hotprop.ModelFileError, match="another version"):
        hotprop.Regressor().fit(np.eye(20), np.arange(20.0), checkpoint=path, resume=True)
    assert path.read_bytes() == before
