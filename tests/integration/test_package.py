"""`sonobundle package`, through the real packager up to its Docker calls, and its folder in a clean environment."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

import sonobundle
from sonobundle.bundles.catalog import open_trained
from sonobundle.deploy.app.sdk import PROGRAMS
from support.dicom_results import errors_in, groups_in, masks_in, numbers_in, objects_of
from support.reports import STORED
from support.scan_files import write_dicom
from support.studies import (
    BREAST,
    DIAGNOSIS,
    LUNG,
    NODE_CLASSIFIER,
    NODE_OUTLINER,
    SMALL,
    dice,
    draw_scan,
    files_in,
    python,
    read_rows,
)

# The images run Python 3.12. Without one at hand, the SDK's own will do.
IMAGE_PYTHON = os.environ.get("IMAGE_PYTHON", PROGRAMS / "python")

# Loaded into the packager's process. It takes the place of the download of NVIDIA's list of images, and of Docker.
WITHOUT_DOCKER = """
import os, shutil
from holoscan_cli.common.artifact_sources import ArtifactSources
from holoscan_cli.packager import container_builder

images = {"base-images": {"dgpu": "base"}, "build-images": {"dgpu": {}, "igpu": {}, "cpu": {}}}
release = {"4.2.0": {"holoscan": {"wheel-version": "4.2.0", "debian-version": "4.2.0", **images}}}
ArtifactSources.download_manifest = lambda self: setattr(self, "_data", release)
container_builder.create_and_get_builder = lambda name: name
container_builder.build_docker_image = lambda context_path, **_: shutil.copytree(context_path, os.environ["CONTEXT"])
"""


@pytest.fixture(autouse=True)
def docker(tmp_path, monkeypatch):
    """A stand-in for the `docker` command, whose engine is down until the test says otherwise."""
    script = tmp_path / "bin/docker"
    script.parent.mkdir()
    script.write_text("#!/bin/sh\nexit ${ENGINE_STATUS:-1}\n")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """Runs a package's folder as its image would, in an environment made of the package's requirements alone."""
    environment = tmp_path_factory.mktemp("clean")

    def run(package, study, out, **variables):
        interpreter = environment / "bin/python"
        if not interpreter.exists():
            subprocess.run([IMAGE_PYTHON, "-m", "venv", "--without-pip", environment], check=True)
            pip = [sys.executable, "-m", "pip", "--python", interpreter]
            install = ["install", "--quiet", "--no-compile", "--requirement", package / "app/requirements.txt"]
            subprocess.run([*pip, *install], check=True, env=os.environ | {"PYTHONPATH": ""})
            assert not list(environment.glob("lib/*/site-packages/torch"))
        paths = {"HOLOSCAN_INPUT_PATH": study, "HOLOSCAN_OUTPUT_PATH": out, "HOLOSCAN_MODEL_PATH": package / "models"}
        done = subprocess.run(
            [interpreter, package / "app"],
            env=paths | variables,
            cwd=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stderr

    return run


def contents(package):
    """All that a package holds, with its archives unpacked."""
    for path in filter(Path.is_file, package.rglob("*")):
        if path.suffix in (".whl", ".npz", ".pt"):
            with ZipFile(path) as archive:
                yield from (name.encode() + archive.read(name) for name in archive.namelist())
        else:
            yield path.read_bytes()


def assert_free_of(package, secrets):
    everything = b"".join(contents(package))
    assert [text for text in secrets if text.encode() in everything or text.encode("utf-32-le") in everything] == []


def test_the_packagers_build_context_runs_in_a_clean_environment(cli, clean, tmp_path, monkeypatch, nodule):
    context = tmp_path / "context"
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_DOCKER)
    with monkeypatch.context() as patch:
        for name, value in {"PYTHONPATH": tmp_path, "HOME": tmp_path, "CONTEXT": context, "ENGINE_STATUS": 0}.items():
            patch.setenv(name, str(value))
        assert cli("package", BREAST, "--out", tmp_path / "my package")[0] == 0
        # The stand-in fails now that the context exists.
        status, _, errors = cli("package", BREAST, "--out", tmp_path / "my package")
        assert status == 1 and "the packager failed" in errors

    assert "monai-deploy-app-sdk==4.0.0" in (context / "Dockerfile").read_text()
    assert json.loads((context / "map/pkg.json").read_text())["models"] == {"model": "/opt/holoscan/models/model"}
    assert json.loads(json.loads((context / "map/app.json").read_text())["command"])[1] == "/opt/holoscan/app"
    assert "holoscan-cu13==4.2.0" in (context / "pip/requirements.txt").read_text()

    scan = write_dicom(tmp_path / "study/a.dcm", nodule[0], 0.08)
    log = clean(context, scan.parent, tmp_path / "out", LD_DEBUG="libs")
    (row,) = read_rows(tmp_path / "out/results.csv")
    segmentation = objects_of(tmp_path / "out", row)["SEG"]
    assert dice(masks_in(segmentation)[0], sonobundle.load(BREAST).predict(scan).mask) > 0.99
    # A CUDA toolkit on this machine must not stand in for the package's own library.
    (runtime,) = [line for line in log.splitlines() if "calling init" in line and "libcudart" in line]
    assert "site-packages/nvidia" in runtime


@pytest.mark.parametrize("bundle", [NODE_OUTLINER, NODE_CLASSIFIER, DIAGNOSIS, LUNG])
def test_a_trained_run_is_packaged_without_its_patients_and_predicts_the_same(cli, clean, tmp_path, study, bundle):
    run, package, out = tmp_path / "run", tmp_path / "package", tmp_path / "out"
    sonobundle.train(bundle, study, run, settings=SMALL[bundle] | {"epochs": 1})
    (run / "configs/train.json").write_text(json.dumps({"init": str(tmp_path / "earlier")}))
    (run / "models/subject001.png").write_text("left here by its user")
    segmenter = BREAST if open_trained(run).traits.get("crop") else None
    assert cli("package", run, "--out", package, *["--segmenter", segmenter] * bool(segmenter))[0] == 0
    digests = open_trained(run).trained_on()["train"]
    assert_free_of(package, [str(tmp_path.parent), "subject0", "_L1.png", *digests])
    assert not [name for name in files_in(package) if "private" in name or name.endswith((".png", ".jpg", ".csv"))]

    pixels = draw_scan(np.random.default_rng(1), "benign")[0]
    scan = write_dicom(tmp_path / "study/a.dcm", np.stack([pixels] * 3) if bundle == LUNG else pixels, 0.25)
    clean(package, scan.parent, out)
    (row,), expected = read_rows(out / "results.csv"), sonobundle.load(run, segmenter).predict(scan)
    objects = objects_of(out, row)
    lesions, whole = groups_in(objects["SR"])
    assert len(lesions) == len(expected.lesions) and errors_in(out) == []
    if bundle != NODE_OUTLINER:
        assert whole[0].get_qualitative_evaluations()[0].value.meaning == expected.prediction
        probability = numbers_in(whole[0])["Probability of malignant"][0]
        assert probability == pytest.approx(expected.probabilities["malignant"], abs=1e-4)
    if lesions:
        assert dice(masks_in(objects["SEG"])[0], expected.mask) > 0.99
    if segmenter:
        assert objects["SEG"].SegmentSequence[0].SegmentAlgorithmName == BREAST
    if bundle == DIAGNOSIS:  # With the whole run, there are neighbours to give away.
        sonobundle.predict(run, scan, tmp_path / "whole", segmenter=segmenter, dicom=True)
        assert expected.neighbours
        assert_free_of(tmp_path / "whole/dicom", ["subject0", *(each.image for each in expected.neighbours)])


def test_retrieval_searches_a_mounted_index_and_writes_no_dicom(cli, clean, tmp_path, nodule):
    assert cli("package", STORED / "run", "--out", tmp_path / "package")[0] == 0
    scan = write_dicom(tmp_path / "study/a.dcm", nodule[0])
    clean(tmp_path / "package", scan.parent, tmp_path / "out", SONOBUNDLE_INDEX=STORED / "index")
    (entry,) = json.loads((tmp_path / "out/results.json").read_text("utf-8"))["results"]
    expected = sonobundle.open_index(STORED / "index").search(image=scan, top=5)
    assert [hit["image"] for hit in entry["hits"]] == [hit["image"] for hit in expected] != []
    assert files_in(tmp_path / "out") == ["report.html", "results.csv", "results.json"]
    assert_free_of(tmp_path / "package", [hit[key] for hit in expected for key in ("report", "image")])


def test_without_docker_the_command_is_printed(cli, tmp_path):
    status, printed, _ = cli("package", BREAST, "--out", tmp_path / "a b", "--gpu")
    words = shlex.split(printed.splitlines()[-1])
    assert status == 0 and "No image was built" in printed
    assert words[0].endswith("monai-deploy") and words[1:3] == ["package", str(tmp_path / "a b/app")]
    assert "gpu: 1" in (tmp_path / "a b/app.yaml").read_text()
    pins = (tmp_path / "a b/app/requirements.txt").read_text()
    assert "\nonnxruntime-gpu[cuda,cudnn]==" in pins and "\nonnxruntime==" not in pins


def test_pip_takes_the_wheel(cli, tmp_path):
    cli("package", BREAST, "--out", tmp_path / "package")
    python("-m", "pip", "install", "--no-compile", "--target", tmp_path, *tmp_path.glob("package/app/*.whl"))
    assert {"custom_nets/layers.py", "results/templates/page.html"} < set(files_in(tmp_path / "sonobundle"))


def test_what_could_not_run_or_would_be_overwritten_is_refused(cli, tmp_path, study):
    sonobundle.train(NODE_CLASSIFIER, study, tmp_path / "run", settings=SMALL[NODE_CLASSIFIER] | {"epochs": 1})
    cli("package", BREAST, "--out", tmp_path / "package")
    for model, out, message in (
        (tmp_path / "run", "new", "Add --segmenter"),
        (LUNG, "new", "no trained weights"),
        (BREAST, "run", "is a trained run"),
        (tmp_path / "package/models/model", "package", "is an input"),
    ):
        status, _, errors = cli("package", model, "--out", tmp_path / out)
        assert status == 1 and message in errors
    assert not (tmp_path / "new").exists() and open_trained(tmp_path / "package/models/model")
