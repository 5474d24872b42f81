"""hotprop evaluate"""

from argparse import Namespace
from collections.abc import Sequence

from hotprop.cli.examples import Examples
from hotprop.cli.image_data import ImageSet
from hotprop.cli.models import check_reads, load_model
from hotprop.cli.results import Results, report_writer
from hotprop.cli.settings import settings_from
from hotprop.cli.sources import Source, find_source
from hotprop.errors import SettingError
from hotprop.files import check_outputs
from hotprop.model import Model


def run(args: Namespace) -> None:
    model, source = load_model(args.model), find_source(args.data)
    check_outputs([(args.report, "report")], [args.model, *source.paths])
    write_report = report_writer(args.report, args.threshold)
    examples = examples_for(model, source, args, args.target)
    results = Results.on(model, examples, args.threshold)
    write_report(model, f"{args.model.name} on {source}", examples, None)
    results.show(args.json)


def examples_for(model: Model, source: Source, args: Namespace, targets: Sequence[str] = ()) -> Examples:
    check_reads(model, source)
    if source.kind != "tables":
        if targets or args.weight:
            raise SettingError(f"--target and --weight are for tables, but {source} holds {source.kind}.")
        return ImageSet(source).read("test").among(model.classes_)
    from hotprop.cli.table_inputs import TableInputs  # Polars is slow to import
    from hotprop.data.tables import ReadOptions

    reading = settings_from(args, ReadOptions)
    return TableInputs.of(model).examples(source, reading, model.target, targets, args.weight)
