"""The commands and their options."""

import json
import math
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sonobundle import __version__

_MODEL = "a bundle that ships weights, or a trained run's folder"
_DATA = "a manifest (CSV or xlsx) or a folder"


class _Pairs(Action):
    """Gathers repeated KEY=VALUE options into a dictionary. `const` converts each value."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, text: Any, option: str | None = None) -> None:
        key, equals, value = text.partition("=")
        if not (key and equals):
            parser.exit(2, f"Error: {option} {text}: write it as {self.metavar}.\n")
        setattr(namespace, self.dest, getattr(namespace, self.dest) | {key.strip(): self.const(value)})


def _setting(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text


def _positive(text: str) -> float:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ArgumentTypeError(f"{text} is not a number above zero")
    return number


def _spacing(text: str) -> tuple[float, float]:
    row, _, column = text.lower().partition("x")
    return _positive(row), _positive(column or row)


def parse(argv: Sequence[str] | None) -> Namespace:
    parser = build_parser()
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        settings = " A bundle's settings go into --set, as in --set epochs=10." * (arguments.command == "train")
        parser.error(f"unrecognized arguments: {' '.join(unknown)}. See `sonobundle {arguments.command} -h`.{settings}")
    return arguments


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "sonobundle",
        description="Ultrasound scan in; mask, size and report out. Research use only.",
        suggest_on_error=True,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *parents: ArgumentParser) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, parents=parents)

    tables = ArgumentParser(add_help=False)
    tables.add_argument(
        "--column", dest="columns", action=_Pairs, const=str, default={}, metavar="OURS=HEADER",
        help="read one of our columns from another header, such as image=File",
    )  # fmt: skip
    running = ArgumentParser(add_help=False, parents=[tables])
    running.add_argument("model", metavar="MODEL", help=_MODEL)
    running.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    running.add_argument("--segmenter", metavar="MODEL", help="outline the lesions for a classifier with this model")
    running.add_argument("--any-anatomy", action="store_true", help="do not skip scans of other organs")

    demo = command("demo", "Outline and measure a nodule in a simulated scan.")
    demo.add_argument("--out", type=Path, default=Path("out/demo"), metavar="DIR", help="default: out/demo")

    command("list", "List the bundles.")

    check = command("check", "Count a data set and name its problems.", tables)
    check.add_argument("data", nargs="+", type=Path, metavar="DATA", help=_DATA)
    check.add_argument("--json", action="store_true", help="print JSON")
    check.add_argument(
        "--out", type=Path, metavar="DIR", help="where the contact sheet goes; default: a temporary folder"
    )

    train = command("train", "Train a bundle on your data. The same command resumes an interrupted run.", tables)
    train.add_argument("bundle", metavar="BUNDLE", help="see `sonobundle list`")
    train.add_argument("data", nargs="+", type=Path, metavar="DATA", help=_DATA)
    train.add_argument("--out", type=Path, required=True, metavar="RUN", help="the folder for the trained model")
    train.add_argument("--recipe", metavar="NAME", help="`paper` for the published settings")
    train.add_argument("--init", metavar="MODEL", help="fine-tune this trained model")
    train.add_argument("--folds", type=int, default=0, metavar="N", help="cross-validate, and keep the ensemble")
    train.add_argument("--minutes", type=_positive, metavar="N", help="fit the schedule (of each fold) into this time")
    train.add_argument(
        "--set", dest="settings", action=_Pairs, const=_setting, default={}, metavar="KEY=VALUE",
        help="override a setting of the bundle's train.json",
    )  # fmt: skip

    fuse = command("fuse", "Join trained classifiers, with weights fitted on validation data.", tables)
    fuse.add_argument("runs", nargs="+", metavar="RUN", help="two or more trained runs")
    fuse.add_argument("--data", type=Path, action="append", required=True, metavar="DATA", help=_DATA)
    fuse.add_argument("--out", type=Path, required=True, metavar="RUN", help="the folder for the fused model")

    evaluate = command("evaluate", "Score a model against your masks, labels or reports.", running)
    evaluate.add_argument("data", nargs="+", type=Path, metavar="DATA", help=_DATA)
    evaluate.add_argument(
        "--split", choices=["test", "val", "train", "all"], help="default: test if there is one, else all"
    )
    evaluate.add_argument("--by", metavar="COLUMN", help="also give the figures for each value of this column")

    predict = command("predict", "Outline, measure or classify scans, or find the reports that fit them.", running)
    predict.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="scans, folders or manifests")
    predict.add_argument(
        "--spacing", type=_spacing, metavar="MM", help="mm per pixel, or ROWxCOLUMN, for scans that have no spacing"
    )
    predict.add_argument("--dicom", action="store_true", help="also write DICOM results for DICOM inputs")
    predict.add_argument(
        "--index", type=Path, help="where a retrieval model looks for reports; default: the run's training cases"
    )

    index = command("index", "Build a search index of scans and reports, or add new cases to one.", tables)
    index.add_argument("model", metavar="MODEL", help="a trained run of thyroid_report_retrieval")
    index.add_argument("data", nargs="+", type=Path, metavar="DATA", help=_DATA)
    index.add_argument("--out", type=Path, required=True, metavar="INDEX", help="the index's folder")
    index.add_argument("--any-anatomy", action="store_true", help="do not skip scans of other organs")

    search = command("search", "Find reports from an image, images from a text, or similar images.")
    search.add_argument("index", type=Path, metavar="INDEX", help="a folder that `index` wrote")
    query = search.add_mutually_exclusive_group(required=True)
    query.add_argument("--text", help="a report or a few words; finds images")
    query.add_argument("--image", type=Path, metavar="FILE", help="a scan; finds reports")
    search.add_argument("--mask", type=Path, metavar="FILE", help="the nodule in that scan; default: look for it")
    search.add_argument(
        "--find", choices=["images", "reports"], help="what to compare the query with: images, for similar images"
    )
    search.add_argument("--top", type=int, default=10, metavar="K", help="how many hits; default: 10")
    search.add_argument("--json", action="store_true", help="print JSON")
    search.add_argument("--out", type=Path, metavar="DIR", help="also write search.html there, with the pictures")
    search.add_argument("--any-anatomy", action="store_true", help="do not refuse a scan of another organ")

    label = command("label", "Start a MONAI Label server with these models.")
    label.add_argument("models", nargs="+", metavar="MODEL", help=_MODEL)
    label.add_argument("--studies", type=Path, required=True, metavar="DIR", help="the folder of scans to label")
    label.add_argument("--port", type=int, default=8000, metavar="N", help="default: 8000")
    label.add_argument("--host", default="127.0.0.1", help="the address to listen on; default: this machine only")
    label.add_argument(
        "--allow-origin", dest="origins", action="append", default=[], metavar="URL", help="answer this web origin"
    )

    package = command("package", "Write a MONAI Deploy application package of a model.")
    package.add_argument("model", metavar="MODEL", help=_MODEL)
    package.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the package")
    package.add_argument("--segmenter", metavar="MODEL", help="outline the lesions for a classifier with this model")
    package.add_argument("--gpu", action="store_true", help="include ONNX Runtime for CUDA, and ask for one GPU")
    return parser
