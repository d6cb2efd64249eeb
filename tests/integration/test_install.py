"""From a wheel and from a git URL, in an environment outside the checkout that holds only what we declare."""

import os
import shutil
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from sonobundle.deploy.app.sdk import PROGRAMS
from support.scan_files import write_dicom
from support.studies import BREAST, NODE_OUTLINER, REPOSITORY, SMALL, as_options, python, read_rows

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))
SITE = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=os.environ | {"PYTHONPATH": ""}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return done.stdout.decode()


def needed(requirements, extra="", seen=None):
    """The installed distributions that `requirements` lead to."""
    seen = set() if seen is None else seen
    for requirement in map(Requirement, requirements or ()):
        if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
            for wanted in {"", *requirement.extras}:
                if (requirement.name, wanted) not in seen:
                    seen.add((requirement.name, wanted))
                    yield (found := distribution(requirement.name))
                    yield from needed(found.requires, wanted, seen)


def install(source, environment):
    """The requirements are linked in, which saves unpacking gigabytes. pip still checks their versions."""
    venv.create(environment, symlinks=True)
    for each in needed(PROJECT["project"]["dependencies"]):
        for name in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            if not (link := environment / SITE / name).exists():
                link.symlink_to(each.locate_file(name))
    python("-m", "pip", "--python", environment, "install", "--no-compile", source, cwd=environment)
    return environment


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files as they are now."""
    clone = tmp_path_factory.mktemp("clone")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY).split("\0"):
        if (REPOSITORY / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, clone / name)
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Copy"]):
        run("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *words, cwd=clone)
    return clone


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory, clone):
    folder = tmp_path_factory.mktemp("from wheel")
    python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, shutil.copytree(clone, folder / "source"))
    shutil.rmtree(folder / "source")
    return install(*folder.glob("*.whl"), folder / "environment")


@pytest.fixture(scope="module")
def from_git(tmp_path_factory, clone):
    return install(f"git+{clone.as_uri()}", tmp_path_factory.mktemp("from git"))


@pytest.mark.parametrize("route", ["from_wheel", "from_git"])
def test_every_file_is_installed_and_the_demo_runs(route, request, clone, tmp_path):
    environment = request.getfixturevalue(route)
    for package, folder in PROJECT["tool"]["setuptools"]["package-dir"].items():
        installed = Path(environment, SITE, *package.split("."))
        names = [path.relative_to(clone / folder) for path in (clone / folder).rglob("*")]
        assert names and [name for name in names if not (installed / name).exists()] == []
    program = environment / "bin/sonobundle"
    assert str(environment / SITE / "sonobundle/bundles" / BREAST) in run(program, "list", cwd=tmp_path)
    run(program, "demo", cwd=tmp_path)
    assert float(read_rows(tmp_path / "out/demo/results.csv")[0]["long_axis_mm"]) == pytest.approx(14, abs=1)


def test_training_and_monai_bundle_run_need_no_checkout(from_wheel, tmp_path, study):
    options = as_options(SMALL[NODE_OUTLINER] | {"epochs": 1})
    run(from_wheel / "bin/sonobundle", "train", NODE_OUTLINER, study, "--out", "run", *options, cwd=tmp_path)
    assert (tmp_path / "run/private/report.html").exists()

    config = from_wheel / SITE / "sonobundle/bundles" / BREAST / "configs/inference.json"
    options = ["--config_file", config, "--dataset_dir", study.parent / "scans/000_L1.png", "--output_dir", "out"]
    run(from_wheel / "bin/python", "-m", "monai.bundle", "run", *options, cwd=tmp_path)
    assert [row["status"] for row in read_rows(tmp_path / "out/results.csv")] == ["ok"]


def test_the_deploy_application_says_how_to_install_its_sdk_and_then_finds_it(from_wheel, tmp_path, nodule):
    scan = write_dicom(tmp_path / "study/a.dcm", nodule[0], 0.08)
    command = [from_wheel / "bin/python", "-m", "sonobundle.deploy.app", "-i", scan.parent, "-o", "out", "-m", BREAST]
    with pytest.raises(AssertionError, match=r"python3\.13 -m venv .*environment/deploy"):
        run(*command, cwd=tmp_path)
    (from_wheel / "deploy").symlink_to(PROGRAMS.parent)
    run(*command, cwd=tmp_path)
    assert float(read_rows(tmp_path / "out/results.csv")[0]["long_axis_mm"]) == pytest.approx(14, abs=1)
