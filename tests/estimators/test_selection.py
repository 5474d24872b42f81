"""The choice of snapshot, longer runs, and the most thorough recipe."""

import numpy as np
import pytest
from estimators.made_up import noise, numbers

import hotprop
from hotprop.engines.contract import Examples
from hotprop.ensemble.folds import fixed_folds
from hotprop.ensemble.members import Member
from hotprop.ensemble.selection import select
from hotprop.formulas.tasks import find_task
from hotprop.training.snapshots import Snapshot

Y = noise(2000)[:, None].astype(np.float32)


def chosen_among(errors, scale=1.0):
    """For a member whose snapshots miss by these amounts."""
    snapshots = [
        Snapshot(at, None, scale * (Y + size * noise(2000, at + 2)[:, None]))
        for at, size in enumerate(errors)
    ]
    folds = fixed_folds(np.arange(0), np.arange(2000), members=1)
    member = Member(None, None, snapshots=snapshots)
    return select(
        [member],
        folds.validation,
        folds.blocks,
        Examples(None, Y, None),
        find_task("regression"),
        np.zeros(1),
    )


def test_an_early_snapshot_is_chosen_only_by_a_clear_margin():
    assert chosen_among([0.9, 0.3, 0.5, 0.8]).snapshot == 1
    assert chosen_among([0.9, 0.5, 0.499, 0.5]).snapshot == 3


def test_the_temperature_undoes_a_known_overconfidence():
    assert chosen_among([0.01], scale=2).calibration.temperature == pytest.approx(2, rel=0.02)


def test_an_intricate_table_gets_a_longer_run_than_a_noisy_one():
    X, y = numbers(3000)
    fits = [
        hotprop.Regressor(random_state=0).fit(X, target)
        for target in (y + 2 * noise(3000), np.sin(3 * X[:, 0] * X[:, 1]))
    ]
    noisy, intricate = (max(history.epochs for history in fit.histories_) for fit in fits)
    assert 2 * noisy < intricate
    assert [any("long" in share.kind for share in fit.model_.blend) for fit in fits] == [False, True]


def test_the_best_effort_beats_the_fastest():
    X = numbers(3000)[0]
    y = np.sin(2 * X[:, 0] * X[:, 1]) + noise(3000) / 10
    fast, best = (
        hotprop.Regressor(effort, random_state=0).fit(X[:600], y[:600]) for effort in ("fast", "best")
    )
    assert len(best.model_.networks) >= 20
    assert best.score(X[600:], y[600:]) > max(fast.score(X[600:], y[600:]), 0.6)
