"""`siamedge train`."""

import argparse
import os

from siamedge.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recipe",
        nargs="?",
        default="finetune",
        help="a TOML file, or a shipped recipe's name (default: finetune)",
    )
    parser.add_argument(
        "--data", nargs="+", metavar="DIR", help="video sets to train on, instead of the recipe's"
    )
    parser.add_argument(
        "--validate", nargs="+", metavar="DIR", help="video sets that choose the best checkpoint"
    )
    parser.add_argument("--pairs", type=int, help="the length of the run")
    parser.add_argument(
        "--workers", type=int, help="processes that make pairs (default: by the number of cores)"
    )
    parser.add_argument(
        "--out", type=options.path, required=True, metavar="DIR", help="a run there is resumed"
    )
    options.add_overwrite_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from siamedge.training.data.sources import Source
    from siamedge.training.loop import train
    from siamedge.training.processes import keep_freed_memory
    from siamedge.training.recipe import read_recipe
    from siamedge.training.run_folder import BEST

    changes = {
        "sources": arguments.data and [Source("video", path) for path in arguments.data],
        "validation": arguments.validate,
        "pairs": arguments.pairs,
    }
    recipe = read_recipe(arguments.recipe, **{key: new for key, new in changes.items() if new is not None})
    if (arguments.workers or 0) < 0:
        raise ValueError(f"--workers must be 0 or more; received {arguments.workers}")
    keep_freed_memory()
    train(recipe, arguments.out, arguments.workers, overwrite=arguments.overwrite)
    if os.environ.get("RANK", "0") == "0":
        print(f"Done. Next: siamedge export {arguments.out / BEST} --out MODEL_FOLDER")
