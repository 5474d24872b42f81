"""Forks, threads, signals and broken caches, each tried for real."""

import gc
import os
import signal
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from core.problems import output_of, problem, start_python, trained
from numpy.testing import assert_array_equal

import hotprop
from hotprop.cores import usable_cores
from hotprop.engines import native
from hotprop.engines.native import workers
from hotprop.engines.native.codegen import compiler, store
from hotprop.engines.native.kernels import handover
from hotprop.files import replacing

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")

PREDICT = """
    import numpy as np, hotprop
    net = hotprop.Network([3, 2], "regression", seed=0)
    print(net.logits(np.eye(20, 3), engine="native").tobytes().hex())
"""


def prediction():
    return (
        hotprop.Network([3, 2], "regression", seed=0).logits(np.eye(20, 3), engine="native").tobytes().hex()
    )


@pytest.fixture
def cold_prediction(monkeypatch, tmp_path):
    """Predicts with no code in memory, and with `tmp_path` as the cache."""

    def predict():
        monkeypatch.setattr("hotprop.engines.native.program.compiled", compiler.compiled.__wrapped__)
        return prediction()

    expected = prediction()
    monkeypatch.setenv("HOTPROP_CACHE", str(tmp_path))
    return lambda: predict() == expected


@posix
def test_fork_after_training_and_while_another_thread_compiles(tmp_path):
    code = """
        import os, threading, numpy as np, hotprop
        X = np.random.default_rng(0).random((64, 40))
        def fit(activation):
            net = hotprop.Network([40, 200, 1], "regression", activation, seed=0)
            hotprop.train(net, X, X[:, 0], epochs=2, threads=2)
            return net
        net = fit("relu")
        before = net.predict(X)
        compiling = threading.Thread(target=fit, args=["tanh"])
        compiling.start()
        compiling.join(0.01)
        if (child := os.fork()) == 0:
            elsewhere = threading.Thread(target=fit, args=["silu"])
            elsewhere.start()
            elsewhere.join()
            os._exit(int((fit("relu").predict(X) != before).any() or (net.predict(X) != before).any()))
        compiling.join()
        print(os.waitpid(child, 0)[1])
    """
    assert output_of(start_python(code, HOTPROP_CACHE=str(tmp_path))) == "0"


def test_training_and_predicting_from_several_threads():
    net, X, y = problem(widths=(40, 150, 3), rows=200)

    def work(seed):
        parameters = trained(net, X, y, seed=seed, threads=1 + seed % 2)
        return np.concatenate([parameters, *(net.logits(X[seed:][:rows]).ravel() for rows in range(100))])

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(work, range(8))), list(map(work, range(8))))


def test_more_threads_than_cores():
    net, X, y = problem(widths=(40, 150, 3))
    threads = min(8 * usable_cores(), 64)
    assert_array_equal(trained(net, X, y, threads=threads), trained(net, X, y, threads=1))


def test_a_thread_that_cannot_start_releases_the_others(monkeypatch):
    net, X, y = problem()
    workers.dismiss_workers()
    before, start, running = net.parameters.flat.copy(), threading.Thread.start, threading.active_count()

    def start_only_one(thread):
        if threading.active_count() > running:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_only_one)
    with pytest.raises(RuntimeError, match="can't start"):
        hotprop.train(net, X, y, threads=3)
    workers.dismiss_workers()
    assert threading.active_count() == running
    assert_array_equal(net.parameters.flat, before)


def test_workers_are_reused_and_then_sleep():
    net, X, y = problem(widths=(100, 300, 10), rows=500)
    trained(net, X, y, threads=3)
    running = threading.enumerate()
    for _ in range(20):
        trained(net, X, y, threads=3, epochs=1)
        net.logits(X, threads=3)
    assert threading.enumerate() == running
    pool = workers._pools[os.getpid()]
    for _ in range(1000):
        if states := {worker._mailbox.state for worker in pool._workers} - {handover.ASLEEP}:
            time.sleep(0.01)
    assert len(pool._workers) >= 2
    assert not states


@posix
def test_a_fork_meets_no_worker_and_both_sides_start_their_own():
    code = """
        import os, threading, numpy as np, hotprop
        net, X = hotprop.Network([900, 900, 1], "regression", seed=0), np.ones((16, 900))
        before, seen = net.predict(X, threads=2), [threading.active_count()]
        os.register_at_fork(after_in_parent=lambda: seen.append(threading.active_count()))
        child = os.fork()
        is_same = (net.predict(X, threads=2) == before).all()
        if child == 0:
            os._exit(int(not is_same))
        print(seen, is_same, os.waitpid(child, 0)[1])
    """
    assert output_of(start_python(code)) == "[2, 1] True 0"


def test_the_default_thread_count_respects_joblibs_limit(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert usable_cores() == 1


def test_where_executable_memory_is_refused_numpy_takes_over(monkeypatch):
    monkeypatch.setattr(native, "can_execute", lambda: False)
    net, X, y = problem()
    with pytest.warns(hotprop.HotpropWarning, match="refuses executable memory"):
        assert_array_equal(trained(net, X, y), trained(net, X, y, engine="numpy"))


def test_a_warm_cache_compiles_nothing(cold_prediction, monkeypatch):
    assert cold_prediction()
    monkeypatch.delattr(compiler, "machine_code")
    assert cold_prediction()


def test_a_damaged_cache_is_repaired(cold_prediction, tmp_path):
    assert cold_prediction()
    files = {file: file.read_bytes() for file in (tmp_path / "kernels").iterdir()}
    empty, cut, flipped, swapped, folder, *_ = files
    empty.write_bytes(b"")
    cut.write_bytes(files[cut][:-100])
    flipped.write_bytes(files[flipped][:200] + bytes([files[flipped][200] ^ 1]) + files[flipped][201:])
    swapped.write_bytes(files[folder])
    folder.unlink()
    folder.mkdir()
    assert cold_prediction()
    assert all(file.read_bytes() == files[file] for file in (empty, cut, flipped, swapped))


@posix
def test_a_home_that_cannot_be_written(cold_prediction, monkeypatch, tmp_path):
    (home := tmp_path / "home").write_text("a file, in which not even root can make folders")
    monkeypatch.delenv("HOTPROP_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(home))
    assert cold_prediction()
    assert list(tmp_path.iterdir()) == [home]


@posix
def test_a_cache_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("HOTPROP_CACHE", str(tmp_path))
    store.write_code("key", b"code")
    assert store.read_code("key") == b"code"
    (tmp_path / "kernels").chmod(0o777)
    assert store.read_code("key") is None


def test_the_cache_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOTPROP_CACHE", str(tmp_path))
    monkeypatch.setattr(store, "MAX_FILES", 4)
    for number in range(12):
        store.write_code(str(number), b"code")
    assert 1 <= len(list((tmp_path / "kernels").iterdir())) <= 4


def test_eight_processes_fill_an_empty_cache(tmp_path, monkeypatch):
    processes = [start_python(PREDICT, HOTPROP_CACHE=str(tmp_path)) for _ in range(8)]
    assert {output_of(process) for process in processes} == {prediction()}
    monkeypatch.setenv("HOTPROP_CACHE", str(tmp_path))
    files = list((tmp_path / "kernels").iterdir())
    assert files
    assert all(store.read_code(file.name) for file in files)


@posix
@pytest.mark.parametrize(("engine", "threads"), [("native", 1), ("native", 2), ("numpy", 1)])
def test_ctrl_c_keeps_the_best_weights_and_is_raised_again(engine, threads):
    process = start_python(f"""
        import signal, numpy as np, hotprop
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).random((2000, 50))
        net, optimizer, seen = hotprop.Network([50, 200, 1], "regression", seed=0), hotprop.Adam(), []
        def callback(history):
            seen[:] = [history]
            if history.epochs == 3:
                print(flush=True)
        try:
            hotprop.train(net, X, X[:, 0], optimizer=optimizer, epochs=10**6, validation=(X, -X[:, 0]),
                          patience=10**6, callback=callback, threads={threads}, engine="{engine}")
        except KeyboardInterrupt:
            loss = net.loss(X, -X[:, 0], engine="{engine}")
            best = sorted(seen[0].validation_loss)[:2]
            print(bool(np.isclose(loss, best, 1e-6).any()), optimizer.steps >= 189)
    """)
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert output_of(process) == "True True"


@posix
def test_ctrl_c_at_any_moment_of_a_threaded_prediction():
    code = """
        import signal, numpy as np, hotprop
        random, net = np.random.default_rng(0), hotprop.Network([20, 500], "regression", seed=0)
        X, interrupted = random.random((20_000, 20)), 0
        expected = net.logits(X, threads=4)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for _ in range(40):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 1e-2))
                for _ in range(20):
                    net.logits(X, threads=4)
            except KeyboardInterrupt:
                interrupted += 1
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(interrupted > 0, (net.logits(X, threads=4) == expected).all())
    """
    assert output_of(start_python(code)) == "True True"


@posix
def test_ctrl_c_loses_no_worker():
    code = """
        import signal, threading, numpy as np, hotprop
        from hotprop.engines.native import workers
        random, net = np.random.default_rng(0), hotprop.Network([100, 300], "regression", seed=0)
        X = random.random((64, 100))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for _ in range(1000):
            net.logits(X, threads=2)
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-4))
                while True:
                    net.logits(X, threads=2)
            except KeyboardInterrupt:
                pass
        workers.dismiss_workers()
        print(threading.active_count())
    """
    assert output_of(start_python(code)) == "1"


@pytest.mark.parametrize("rows", [1, 16, 100, 2000])
def test_a_weight_that_is_not_a_number_is_named_though_its_unit_is_dead(rows, isa):
    net = hotprop.Network([8, 128, 128, 2], "regression", seed=0)
    net.biases[0][5], net.weights[1][7, 5] = -1e3, np.nan
    for each in (net, net.frozen()):
        with pytest.raises(hotprop.DataError, match="own weights hold NaN"):
            each.predict(np.ones((rows, 8)))


def test_ctrl_c_before_the_first_step_counts_no_steps(monkeypatch):
    monkeypatch.setattr(
        native.trainer, "StepPlan", lambda *_: signal.default_int_handler(signal.SIGINT, None)
    )
    optimizer = hotprop.Adam()
    with pytest.raises(KeyboardInterrupt):
        hotprop.train(*problem(), optimizer=optimizer)
    assert optimizer.steps == 0


def test_subnormals_are_flushed_inside_the_engine_and_nowhere_else(isa):
    net = hotprop.Network([1, 1], "regression")
    net.weights[0][:] = 1e-20
    assert net.predict([[1e-20]], engine="native").view(np.uint32) == 0
    hotprop.train(*problem(), threads=2)
    assert net.predict([[1e-20]], engine="numpy").view(np.uint32) > 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat_over_many_fits_and_predictions():
    def resident_after(fits):
        for fit in range(fits):
            net, X, y = problem(widths=(100, 300 + fit % 7, 3))
            hotprop.train(net, X, y, epochs=1, validation=(X, y), patience=1, threads=1 + fit % 2)
            for _ in range(20):
                net.predict(X[:1])
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    gc.disable()  # arenas are large and few, so waiting for the collector would let them pile up
    try:
        start = resident_after(20)
        assert resident_after(150) - start < 10 * 2**20
    finally:
        gc.enable()


def test_the_data_is_not_copied():
    X, y = np.ones((20_000, 1000), np.uint8), np.zeros(20_000)
    net = hotprop.Network([1000, 1], "binary", input_scale=1 / 255)
    hotprop.train(net, X[:9], y[:9], epochs=1, validation=(X[:9], y[:9]))
    tracemalloc.start()
    try:
        hotprop.train(net, X, y, epochs=1, threads=1, validation=(X, y))
        assert tracemalloc.get_traced_memory()[1] < X.nbytes
    finally:
        tracemalloc.stop()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(path) as scratch:
        scratch.write_text("new" * (1 // 0))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@posix
def test_writing_goes_through_a_link_and_keeps_the_mode(tmp_path):
    (path := tmp_path / "file").touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    with replacing(link) as scratch:
        scratch.write_text("new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (True, "new", 0o600)


@posix
def test_writing_to_a_pipe_by_its_name():
    code = """
        from hotprop.files import replacing
        with replacing("/dev/stdout") as scratch:
            scratch.write_text("piped")
    """
    assert output_of(start_python(code)) == "piped"
