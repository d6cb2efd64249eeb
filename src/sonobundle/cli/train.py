"""`sonobundle train`."""

from argparse import Namespace

from sonobundle.bundles.catalog import open_bundle


def run(arguments: Namespace) -> int:
    open_bundle(arguments.bundle)  # A mistyped name need not wait for torch.
    from sonobundle.training.launch import train

    options = {name: getattr(arguments, name) for name in ("recipe", "init", "folds", "minutes", "settings", "columns")}
    train(arguments.bundle, arguments.data, arguments.out, **options)
    print(f"Next: sonobundle predict {arguments.out} SCANS --out DIR")
    return 0
