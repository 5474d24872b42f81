"""What there is to say of a model or a network, in words or as plain data."""

from typing import Any

from hotprop.encoding.table import TableEncoding
from hotprop.model.model import Model
from hotprop.network import Network
from hotprop.wording import listed


def describe(model: Model | Network) -> str:
    if isinstance(model, Network):
        return model.summary()
    target = model.target
    lines = [model.summary(max_columns=None)]
    if target.names:
        lines.append(f"Target: {listed(target.names)}")
    if len(target.classes) == 1:
        lines.append(f"Classes: {listed(target.classes[0].tolist())}")
    lines.append(f"Trained on {model.record.rows:,} rows.")
    lines += [history.explain() for history in model.record.histories[:1]]
    which = "The first" if model.blend[1:] else "Each"
    return "\n".join([*lines, f"{which} network: {model.networks[0].summary()}"])


def facts_of(subject: Model | Network) -> dict[str, Any]:
    networks = subject.networks if isinstance(subject, Model) else (subject,)
    facts = {
        "task": subject.task,
        "networks": len(networks),
        "widths": list(networks[0].widths),
        "activation": networks[0].architecture.activation.name,
        "parameters": sum(network.architecture.size for network in networks),
    }
    if isinstance(subject, Network):
        return facts
    encoding, record = subject.encoding, subject.record
    if isinstance(encoding, TableEncoding):
        facts["columns"] = [{"name": c.name, "kind": c.kind, "note": c.note} for c in encoding.columns]
    else:
        facts["image_shape"] = encoding.shape
    return facts | {
        "loss": subject.target.task.loss_name,
        "blend": [share._asdict() for share in subject.kinds],
        "targets": subject.target.names,
        "classes": subject.classes_.tolist() if subject.target.classes else None,
        "threshold": subject.threshold,
        "pos_label": subject.pos_label,
        "rows": record.rows,
        "held_out": record.scores,
        "baseline": record.baseline,
        "weighted": record.is_weighted,
        "leaks": dict(record.leaks),
    }
