"""From the outcome of a race to a Model."""

from dataclasses import replace

from hotprop.encoding.images import ImageEncoding
from hotprop.encoding.table import TableEncoding
from hotprop.encoding.targets import TargetEncoding
from hotprop.ensemble.race import Outcome
from hotprop.formulas.architecture import Parameters
from hotprop.formulas.embedding import Bag
from hotprop.model import Calibration, Model, Record
from hotprop.model.model import Share
from hotprop.network import Network
from hotprop.wording import listed, warn


def assembled(
    encoding: TableEncoding | ImageEncoding, target: TargetEncoding, outcome: Outcome, was_interrupted: bool
) -> Model:
    """Each kind's own temperature and its weight in the blend become a share, and one temperature for all."""
    teams = outcome.teams
    calibrations = [team.selection.calibration if team.selection else Calibration() for team in teams]
    weights = outcome.weights / [each.temperature for each in calibrations]
    model = Model(
        encoding,
        target,
        tuple(network for team in teams for network in team.networks()),
        replace(calibrations[0], temperature=float(1 / weights.sum())),
        record=Record(histories=tuple(member.history for team in teams for member in team.members.values())),
        blend=tuple(
            Share(team.candidate.name, len(team.members), float(weight / weights.sum()))
            for team, weight in zip(teams, weights, strict=True)
        ),
    )
    return _without_unread(model, encoding, was_interrupted) if isinstance(encoding, TableEncoding) else model


def _without_unread(model: Model, encoding: TableEncoding, was_interrupted: bool) -> Model:
    """Text and target statistics that no network reads are neither kept nor computed."""
    embeddings = [network.architecture.embedding for network in model.networks]
    if encoding.is_sparse or not all(each and each.selection for each in embeddings):
        return model
    selections = [each.selection for each in embeddings if each and each.selection]
    if max(max(each.columns, default=0) for each in selections) < encoding.of_blocks.dense:
        encoding = replace(encoding, statistics=None)
    if encoding.vocabularies and not any(network.architecture.bag.width for network in model.networks):
        if names := [column.name for column in encoding.columns if column.kind == "text"]:
            cause = (
                "had not helped when training was stopped"
                if was_interrupted
                else "did not help on held-out rows"
            )
            warn(f"The words in {listed(names)} {cause}, so they were left out.")
        encoding = encoding.without_text()
    return replace(
        model, encoding=encoding, networks=tuple(_reading(each, encoding) for each in model.networks)
    )


def _reading(network: Network, encoding: TableEncoding) -> Network:
    architecture = network.architecture
    embedding = architecture.embedding
    assert embedding and embedding.selection
    selection = replace(embedding.selection, among=encoding.embedding.dense)
    embedding = replace(
        embedding, selection=selection, bag=Bag(encoding.embedding.bag.size, embedding.bag.width)
    )
    return Network.from_parameters(
        Parameters(replace(architecture, embedding=embedding), network.parameters.flat)
    )
