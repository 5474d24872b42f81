import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from streaming.tables import bits, fit, table, write

from hotprop import SettingError
from hotprop.ensemble.fitting import Interrupted

KILLED_RUN = """
import os, signal, sys
from streaming.tables import fit
from hotprop.training import checkpoint

checkpoint.SHORTEST_PAUSE = checkpoint.PAUSE_IN_SAVES = 0
die_midway = lambda done, note: done > 0.6 and os.kill(os.getpid(), signal.SIGKILL)
fit(sys.argv[1], checkpoint=sys.argv[2], progress=die_midway)
"""


def test_a_killed_run_resumes_to_the_same_bits_and_leaves_no_scratch_file(tmp_path):
    folder, path, scratch = write(table(), tmp_path / "data"), tmp_path / "run.npz", tmp_path / "scratch"
    scratch.mkdir()
    whole, notes = fit(folder), []
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "TMPDIR": str(scratch)}
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN, folder, path], env=environment, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert not any(file.is_file() for file in scratch.rglob("*"))

    resumed = fit(folder, checkpoint=path, resume=True, progress=lambda _, note: notes.append(note))
    assert bits(resumed) == bits(whole)
    assert resumed.record.histories == whole.record.histories
    assert not any("epoch 1" in note for note in notes)
    assert bits(fit(folder, checkpoint=path, resume=True)) == bits(whole)


def test_a_checkpoint_of_other_rows_is_refused(tmp_path):
    frame, path = table(), tmp_path / "run.npz"
    fit(write(frame, tmp_path / "data"), checkpoint=path)
    with pytest.raises(SettingError, match="already exists"):
        fit(tmp_path / "data", checkpoint=path)
    frame[2222, "a"] += 0.01
    with pytest.raises(SettingError, match="differs in: data"):
        fit(write(frame, tmp_path / "data"), checkpoint=path, resume=True)


def test_ctrl_c_keeps_the_best_model_so_far(tmp_path):
    frame = table()

    def interrupt(done, note):
        if done > 0.7:
            raise KeyboardInterrupt

    with pytest.raises(Interrupted) as interruption:
        fit(write(frame, tmp_path), progress=interrupt)
    model = interruption.value.model
    assert model.record.rows == len(frame)
    assert model.evaluate(frame, frame["label"])["accuracy"] > 0.7
