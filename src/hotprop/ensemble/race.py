"""Several kinds of member race on the same folds. The poor ones are dropped, and the rest are blended."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from hotprop.ensemble.blending import Blend
from hotprop.ensemble.member_inputs import Reading
from hotprop.ensemble.members import SNAPSHOTS, Job, Member
from hotprop.ensemble.recipe import Recipe
from hotprop.ensemble.selection import Selection
from hotprop.formulas import Floats
from hotprop.formulas.embedding import Embedding
from hotprop.network import Network

MIN_SHARE = 0.08  # of the blend, for a kind to stay in the race
MIN_FINAL_SHARE = 0.02
MIN_GAIN_OF_TEXT = 3.0  # in log likelihood; text makes a model larger and slower, and stops its export
LEADING_SHARE = 0.25  # earns a longer run, or more members
UNFINISHED = 0.6  # a kind whose best snapshot is this late may gain from a longer run
MAX_UNEXPLAINED = 0.7  # of a constant answer's loss; beyond that, it would mostly learn noise
RACE_SHARE_OF_TIME = 0.45


@dataclass(frozen=True)
class Candidate:
    """A kind of member. Without a `reading`, it takes the encoded rows as they are."""

    name: str
    recipe: Callable[[Embedding | None], Recipe]
    reading: Reading | None = None
    longer: Candidate | None = None
    networks: tuple[Network, ...] = ()  # to carry on from, one for each member
    share: float = 1.0  # that they had of their blend


@dataclass(frozen=True)
class Portfolio:
    candidates: tuple[Candidate, ...]  # the likeliest first
    members: int  # and so folds. Of several kinds, only those that lead get a member on every fold.
    held_share: float  # of the rows, for each member
    max_kinds: int = 1
    race_rows: int = 0  # the race goes on until this many were held out,
    race_folds: int = 1  # or for this many folds
    spread_members: int = 0  # for a regression
    spares: tuple[Candidate, ...] = ()  # to try as well, if a time limit leaves room


@dataclass(eq=False)
class Team:
    """One kind's members, by fold."""

    candidate: Candidate
    jobs: dict[int, Job] = field(default_factory=dict)
    members: dict[int, Member] = field(default_factory=dict)
    selection: Selection | None = None

    @property
    def has_hidden_layer(self) -> bool:
        return any(job.recipe.hidden for job in self.jobs.values())

    @property
    def reads_text(self) -> bool:
        return bool(self.candidate.reading and self.candidate.reading.bag_width)

    def networks(self) -> list[Network]:
        snapshot = self.selection.snapshot if self.selection else SNAPSHOTS - 1
        return [self.jobs[fold].finished(member.at(snapshot)) for fold, member in self.members.items()]


class RaceTrack(Protocol):
    """What a race needs of a fit."""

    held_rows: list[int]  # how many, for each fold
    teams: list[Team]  # all that have a member
    was_interrupted: bool

    @property
    def row_worth(self) -> float:
        """What a held-out row tells, from 0 to 1. It is less where nearly all rows have one label."""

    def train(self, teams: list[Team], folds: list[int], share_of_time: float) -> None:
        """Give each team a member on those folds, and a selection. A team that diverges loses its members."""

    def enter(self, teams: list[Team], spares: list[Team], folds: list[int], share_of_time: float) -> None:
        """Train the first of them, as far as a time limit allows. Without a limit, all but the spares."""

    def can_afford(self, team: Team) -> bool:
        """Whether there is time to train it on every fold."""


class Outcome(NamedTuple):
    teams: list[Team]  # the first has a hidden layer, if any has
    weights: Floats  # on each team's calibrated logits
    logits: Floats | None  # of the held-out rows, each from choices that other rows made

    @property
    def noise(self) -> Floats:
        """A draw of what is in `logits` only because few members held each row out."""
        pairs = zip(self.teams, self.weights, strict=True)
        noise = sum(weight * team.selection.noise for team, weight in pairs if team.selection)
        paired = [
            weight
            for team, weight in zip(self.teams, self.weights, strict=True)
            if team.selection and team.selection.noise.any()
        ]
        return np.asarray(noise * (self.weights.sum() / sum(paired)) ** 0.5 if paired else noise)


def run_race(portfolio: Portfolio, track: RaceTrack) -> Outcome | None:
    """None if Ctrl-C came before any member had a snapshot."""
    is_carried_on = bool(portfolio.candidates[0].networks)
    try:
        teams = _raced(portfolio, track)
        return _outcome(teams, is_carried_on) if track.teams else None
    except KeyboardInterrupt:  # between rounds
        track.was_interrupted = True
        return _outcome(track.teams) if track.teams else None


def _raced(portfolio: Portfolio, track: RaceTrack) -> list[Team]:
    folds = list(range(portfolio.members))
    cover = folds[::2] if len(folds) > 2 else folds  # neighbouring folds overlap
    order = cover + [at for at in folds if at not in cover]
    held = track.row_worth * np.cumsum([track.held_rows[at] for at in cover])
    enough = 1 + int(np.searchsorted(held, portfolio.race_rows))
    heats = cover[: min(enough, portfolio.race_folds)]
    teams = list(map(Team, portfolio.candidates))
    if teams[0].candidate.networks:
        for number, team in enumerate(teams):
            track.train([team], order[: len(team.candidate.networks)], 1 / (len(teams) - number))
        return teams
    if not any(track.held_rows):
        teams = teams[:1]
    elif teams[1:] or teams[0].candidate.longer:
        track.enter(teams, list(map(Team, portfolio.spares)), heats, RACE_SHARE_OF_TIME)
        teams = _after_heats(list(track.teams) or teams, heats, portfolio.max_kinds, track)
    if teams[1:] and not track.was_interrupted:
        track.train(teams, cover, 0.7)
        teams = _finished(teams)
    if not track.was_interrupted:
        shares = _shares(teams) if teams[1:] else [1]
        leader = int(np.argmax(shares))
        track.train([teams[leader]], order, 1)
    return teams


def _after_heats(entered: list[Team], heats: list[int], max_kinds: int, track: RaceTrack) -> list[Team]:
    """Those that stay, after any longer runs."""
    teams: list[Team] = []
    while entered:
        field = _finished(teams + entered)
        if track.was_interrupted:
            return field
        shares = dict(zip(field, _shares(field), strict=True))
        leaders = [team for team in entered if shares.get(team, 0) >= LEADING_SHARE and _is_unfinished(team)]
        leaders.sort(key=lambda team: -shares[team])
        tried = {team.candidate.name for team in track.teams}
        longer = [
            Team(each) for team in leaders if (each := team.candidate.longer) and each.name not in tried
        ]
        teams = [field[at] for at in _survivors(field, max_kinds, min(MIN_SHARE, 1 / (3 * max_kinds)))]
        if entered := list(filter(track.can_afford, longer[:1])):
            track.train(entered, heats, RACE_SHARE_OF_TIME)
    return teams


def _is_unfinished(team: Team) -> bool:
    chosen = team.selection
    return bool(chosen and chosen.progress >= UNFINISHED and chosen.unexplained < MAX_UNEXPLAINED)


def _finished(teams: list[Team]) -> list[Team]:
    """Those that can be blended. After Ctrl-C, that may be only the one that got furthest."""
    furthest = max(
        teams, key=lambda team: len(team.selection.rows) if team.selection else len(team.members) / 1e9
    )
    if not furthest.selection:
        return [furthest]
    rows = furthest.selection.rows
    return [team for team in teams if team.selection and np.array_equal(team.selection.rows, rows)]


def _blend(teams: list[Team]) -> Blend:
    selections = [team.selection for team in teams if team.selection]
    return Blend(selections[0].scorer, [each.logits for each in selections])


def _shares(teams: list[Team]) -> Floats:
    weights = _blend(teams).weights() + 1e-9 if teams[1:] else np.ones(1)
    return np.asarray(weights / weights.sum())


def _survivors(teams: list[Team], most: int, min_share: float, blend: Blend | None = None) -> list[int]:
    """Drop the kind that is missed least, while there are too many or some add too little."""
    kept = list(range(len(teams)))
    blend = blend or (_blend(teams) if teams[1:] else None)
    while blend and kept[1:]:
        weights = blend.weights(kept) + 1e-9
        hidden = [at for at in kept if teams[at].has_hidden_layer]
        spare = [at for at in kept if hidden != [at] or most == 1]  # `hidden_features` needs one
        losses = {at: blend.loss([other for other in kept if other != at]) - blend.loss(kept) for at in spare}
        idle = [
            at
            for at in spare
            if len(kept) > most
            or weights[at] < min_share * weights.sum()
            or (teams[at].reads_text and _gain_of_text(teams, kept, blend) < MIN_GAIN_OF_TEXT)
        ]
        if not idle:
            break
        kept.remove(min(idle, key=losses.__getitem__))
    return kept


def _gain_of_text(teams: list[Team], kept: list[int], blend: Blend) -> float:
    others = [at for at in kept if not teams[at].reads_text]
    return blend.loss(others) - blend.loss(kept) if others else np.inf


def _outcome(teams: list[Team], keeps_all: bool = False) -> Outcome:
    if keeps_all and not any(team.selection for team in teams):  # no rows were held out
        return Outcome(teams, np.array([team.candidate.share for team in teams]), None)
    teams = _finished(teams)
    if not teams[1:]:
        return Outcome(teams, np.ones(1), teams[0].selection.logits if teams[0].selection else None)
    blend = _blend(teams)
    kept = list(range(len(teams))) if keeps_all else _survivors(teams, len(teams), MIN_FINAL_SHARE, blend)
    weights = np.maximum(blend.weights(kept), 1e-3)
    kept.sort(key=lambda at: (not teams[at].has_hidden_layer, -weights[at]))
    return Outcome([teams[at] for at in kept], weights[kept], blend.honest_logits(kept))
