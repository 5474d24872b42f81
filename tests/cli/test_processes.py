"""What only a real process shows: imports, pipes and signals."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

import hotprop

HOTPROP = [sys.executable, "-m", "hotprop"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def imported_by(*arguments):
    run = subprocess.run([sys.executable, "-X", "importtime", *HOTPROP[1:], *arguments], check=True, **PIPES)
    return {line.rpartition("|")[2].strip() for line in run.stderr.decode().splitlines()}


@contextmanager
def started(command, **options):
    """A process that heeds Ctrl-C even if the tests run in the background, and never outlives its test."""
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, preexec_fn=heed, **PIPES, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_commands_import_only_what_they_need(files):
    assert "numpy" not in imported_by("train", "--help")
    modules = imported_by("predict", files / "churn", files / "customers.csv")
    assert "pyarrow" in modules
    assert not modules & {"sklearn", "scipy", "polars", "pandas.core", "rich", "joblib", "PIL", "matplotlib"}


def test_standard_input_is_read_with_an_unusable_home_and_an_ascii_locale(cli, files):
    Path("home").touch()  # nothing can be made under a file, even by root
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment |= {
        "HOME": str(Path("home").resolve()),
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
    }
    table = files / "customers.csv"
    command = [*HOTPROP, "predict", files / "churn", "-", "--id", "city"]
    run = subprocess.run(command, input=table.read_bytes(), env=environment, check=True, **PIPES)
    assert run.stdout.decode() == cli("predict", files / "churn", table, "--id", "city").out


@posix_only
@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_closed_pipe_ends_it_quietly(files, command):
    with subprocess.Popen([*HOTPROP, command, files / "churn", files / "customers.csv"], **PIPES) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@posix_only
def test_ctrl_c_keeps_the_best_weights_and_the_old_model(files, customers):
    Path("m.safetensors").write_text("precious")
    options = [
        "--epochs",
        "999999",
        "--time-limit",
        "20",
        "--threads",
        "1",
        "--checkpoint",
        "state",
        "-o",
        "m.safetensors",
    ]
    command = [*HOTPROP, "train", files / "customers.csv", *options]
    with started(command) as process:
        saves = set()
        while process.poll() is None and len(saves) < 2:  # by the second, some weights have been judged
            saves |= {path.stat().st_mtime for path in Path().glob("state")}
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=60)[1].decode()
    assert (process.returncode, "Traceback" in errors) == (130, False), errors
    assert Path("m.safetensors").read_text() == "precious"
    assert len(hotprop.load("m-interrupted.safetensors").predict(customers)) == len(customers)


@posix_only
def test_ctrl_c_ends_a_wait_for_standard_input(files):
    with started([*HOTPROP, "predict", files / "churn", "-"], stdin=subprocess.PIPE) as process:
        process.stdin.write(bytes(1 << 20))  # more than a pipe holds, so it returns once reading has begun
        process.stdin.flush()
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 130
