"""`siamedge export`."""

import argparse

from siamedge.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", nargs="?", type=options.path, help="default: the bundled model's")
    parser.add_argument(
        "--out", type=options.path, required=True, metavar="DIR", help="the model folder to write"
    )
    options.add_overwrite_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from siamedge.export.graphs import export_model
    from siamedge.models.checkpoint import BUNDLED_CHECKPOINT, load_checkpoint

    checkpoint = arguments.checkpoint or BUNDLED_CHECKPOINT
    model = export_model(load_checkpoint(checkpoint), arguments.out, arguments.overwrite, [checkpoint])
    print(f"Wrote the {model.spec.family} model to {model.folder}")
