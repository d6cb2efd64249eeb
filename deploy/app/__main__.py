"""The application's entry, for `python deploy/app`. `sonobundle package` copies this file."""

import sys
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path


def provide_sonobundle(app: Path) -> None:
    """The SDK's environment holds what we import, but not our own code: that comes with this file."""
    # In a package our wheel lies beside this file. The packager runs pip before it copies the folder, so the wheel
    # cannot be a requirement; it is imported as it is.
    sys.path[:0] = map(str, app.glob("sonobundle-*.whl"))
    if find_spec("sonobundle"):
        return
    # The folder above `deploy` is an installed package, whose neighbours are built for another Python, or a checkout.
    root = app.parents[1]
    home = root if (root / "__init__.py").is_file() else root / "src" / "sonobundle"
    folders = [str(home), str(root)]
    spec = spec_from_file_location("sonobundle", home / "__init__.py", submodule_search_locations=folders)
    assert spec and spec.loader
    sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


if __name__ == "__main__":
    provide_sonobundle(Path(__file__).absolute().parent)

    from sonobundle.deploy.app.workarounds import restart_with_large_stack

    restart_with_large_stack()

    from sonobundle.deploy.app.command import main

    sys.exit(main())
