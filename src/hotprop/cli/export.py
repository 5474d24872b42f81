"""hotprop export"""

from argparse import Namespace

import hotprop
from hotprop.cli.console import say
from hotprop.files import check_outputs


def run(args: Namespace) -> None:
    subject = hotprop.load(args.model)
    check_outputs([(args.output, "ONNX")], [args.model])
    hotprop.export_onnx(subject, args.output)
    say(f"Wrote {args.output}.")
