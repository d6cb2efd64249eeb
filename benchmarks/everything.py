"""Time each feature through each interface that has it, beside its floor, and print Markdown tables.

    python benchmarks/everything.py [--only predict clips] [--scale 0.1] [--work DIR]

Needs Linux, and downloads nothing. Label, Deploy and Chromium are skipped where they are not installed.

The inputs are made-up 640 x 480 screens (`screens.py`): JPEG, PNG and DICOM stills, and MP4 and JPEG DICOM clips. A
row's floor is the CPU time of two things. Start-up is Python importing the third parties, and highdicom loading its
tables. Work is the bare library calls (`floors.py`): decoding each file once, the network, and saving the outputs; the
search for copies has SIFT as its network. Trainings take the default networks with random first weights, for a second
of steps and one validation, so their rows show what lies around the steps.
"""

import argparse
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from bench import Bench, NotInstalledError, require, start_up
from interfaces import application, browser, bundle_run, cli, python
from processes import measure

from sonobundle.bundles.catalog import open_bundle

BREAST, NODE_OUTLINES = "breast_nodule_segmentation", "lymph_node_segmentation"
NODES, LUNG = "lymph_node_classification", "neonatal_lung_classification"
DIAGNOSIS, RETRIEVAL = "breast_contrastive_diagnosis", "thyroid_report_retrieval"
JOBS = {BREAST: "segmenter", NODE_OUTLINES: "node segmenter", NODES: "classifier", LUNG: "lung classifier"}
JOBS |= {DIAGNOSIS: "diagnosis", RETRIEVAL: "retrieval"}
# How often the network sees a scan: with and without its outline or its mask's help, or also rotated for the t-SNE.
PASSES = {("predict", NODES): 2, ("evaluate", NODES): 2, ("evaluate", RETRIEVAL): 2, ("evaluate", DIAGNOSIS): 2}

USUAL, USUAL_CLIPS, FRAMES = 100, 16, 24
LARGE_PREDICTION, LARGE_TRAINING = 5000, 10_000
MINUTES = 1 / 60
BRIEFLY = {"minutes": MINUTES, "pretrained": False, "keep_best#times": 1}
DEPLOY_PYTHON = Path(__file__).parents[1] / ".venv/deploy/bin/python"

READING = ("numpy", "cv2", "PIL.Image", "pydicom")
RUNNING = (*READING, "onnxruntime", "jinja2")
SEARCHING, FILMING = (*RUNNING, "faiss"), (*RUNNING, "av")
PLOTTING = (*RUNNING, "matplotlib.figure", "matplotlib.backends.backend_svg")
WRITING_DICOM = (*RUNNING, "highdicom")
TORCH = (*RUNNING, "monai.bundle", "timm")  # MONAI imports matplotlib and scikit-learn too


def usual_data(bench, bundle):
    return bench.data(USUAL_CLIPS, ("mp4", "dcm"), FRAMES) if bundle == LUNG else bench.data(USUAL)


def training(bundle, data, run):
    return cli("train", bundle, data.manifest, "--out", run, settings=BRIEFLY)


def model_of(bench, bundle):
    """The shipped model, or the run that the part `train` left. Without that part, this trains it untimed."""
    if bundle == BREAST:
        return open_bundle(BREAST).root
    run = bench.folder / "runs" / bundle
    if not (run / "metrics.json").exists():
        measure(*training(bundle, usual_data(bench, bundle), run).command)
    return run


def checking_work(bench, data):
    return bench.floor("decoding", data.scans, data.masks) + bench.floor("keypoints", data.scans)


def predicting_work(bench, model, data, out=None, passes=1, masks=False, network="inference"):
    reading = bench.floor("decoding", data.scans, *[data.masks] * masks)
    return reading + bench.floor(network, model, passes * data.images) + (bench.floor("writing", out) if out else 0)


def training_work(bench, bundle, data, run):
    if bundle == RETRIEVAL:  # Its backbone is frozen, and sees each training image plain and in four variations.
        learning = bench.floor("inference", run, 5 * data.count) + 60 * MINUTES
    else:
        learning = bench.floor("steps", run, 2 if bundle == DIAGNOSIS else 1)
    scoring = bench.floor("inference", run, 2 * data.held_out * data.frames)
    return checking_work(bench, data) + learning + scoring + bench.floor("export", run) + bench.floor("writing", run)


def time_training(bench, bundle, data, name, way=None):
    run = bench.fresh(f"runs/{name}")
    way = way(run) if way else training(bundle, data, run)
    bench.time(f"`train` {JOBS[bundle]}", data.title, way, TORCH, partial(training_work, bench, bundle, data, run))
    return run


def time_prediction(bench, bundle, data, *options, modules=RUNNING):
    model, out, masks = model_of(bench, bundle), bench.fresh(), bundle in (NODES, DIAGNOSIS, RETRIEVAL)
    way = cli("predict", model, data.manifest if masks else data.scans, "--out", out, *options)
    work = partial(predicting_work, bench, model, data, out, PASSES.get(("predict", bundle), 1), masks)
    bench.time(f"`{' '.join(['predict', *options])}` {JOBS[bundle]}", data.title, way, modules, work)
    return out


def start(bench):
    measure(*cli("demo", "--out", bench.fresh()).command)  # to fill the disk's cache
    for option in ("--help", "list"):
        measure(*cli(option).command)
        bench.time(f"`{option}`", "", cli(option), ("argparse", "json", "logging", "pathlib"), lambda: 0)
    out = bench.fresh()
    way = cli("demo", "--out", out)
    bench.time("`demo`", "", way, RUNNING, lambda: bench.floor("inference", BREAST, 1) + bench.floor("writing", out))


def check(bench):
    usual = bench.data(USUAL)
    for data in (bench.data(1, ("dcm",)), usual, bench.data(10 * USUAL), usual_data(bench, LUNG)):
        way, modules = cli("check", data.manifest, "--out", bench.fresh()), (*READING, *["av"] * (data.frames > 1))
        bench.time("`check`", data.title, way, modules, partial(checking_work, bench, data))
    way = python("sonobundle.check(given[0])", usual.manifest)
    bench.time("`check`", usual.title, way, READING, partial(checking_work, bench, usual))


def train(bench):
    for bundle in (LUNG, DIAGNOSIS, RETRIEVAL):
        time_training(bench, bundle, usual_data(bench, bundle), bundle)
    time_training(bench, BREAST, bench.data(10 * USUAL), BREAST)
    data, config = bench.data(USUAL), open_bundle(NODE_OUTLINES).config("train")
    time_training(bench, NODE_OUTLINES, data, NODE_OUTLINES, partial(bundle_run, config, data.manifest, **BRIEFLY))
    statement = f"sonobundle.train(*given, settings={BRIEFLY})"
    nodes = time_training(bench, NODES, data, NODES, partial(python, statement, NODES, data.manifest))
    out = bench.fresh()

    def fusing():
        scoring = bench.floor("inference", out, 4 * data.held_out)
        return checking_work(bench, data) + scoring + bench.floor("export", out)

    way = cli("fuse", nodes, nodes, "--data", data.manifest, "--out", out)
    bench.time("`fuse` two classifiers", data.title, way, TORCH, fusing)


def predict(bench):
    one, usual = bench.data(1, ("dcm",)), bench.data(USUAL)
    for data in (one, usual, bench.data(10 * USUAL)):
        time_prediction(bench, BREAST, data)
    for data in (one, bench.data(USUAL, ("dcm",))):
        time_prediction(bench, BREAST, data, "--dicom", modules=WRITING_DICOM)
    loop = "model = sonobundle.load(given[0])\nfor file in given[1:]: model.predict(file).mask"
    for data in (one, usual):
        way, work = python(loop, BREAST, *data.scans.iterdir()), partial(predicting_work, bench, BREAST, data)
        bench.time("`predict` segmenter, no files", data.title, way, RUNNING, work)
    for data in (one, usual):
        out = bench.fresh()
        way = bundle_run(open_bundle(BREAST).config("inference"), data.scans, out)
        work = partial(predicting_work, bench, BREAST, data, out, network="torch_inference")
        bench.time("`predict` segmenter", data.title, way, TORCH, work)
    for bundle in (NODES, DIAGNOSIS, RETRIEVAL):
        for data in (one, usual):
            time_prediction(bench, bundle, data, modules=SEARCHING if bundle == RETRIEVAL else RUNNING)


def clips(bench):
    for kind in ("mp4", "dcm"):
        time_prediction(bench, BREAST, bench.data(1, (kind,), FRAMES), modules=(*FILMING, "nibabel"))
    for data in (bench.data(1, ("mp4",), FRAMES), usual_data(bench, LUNG)):
        time_prediction(bench, LUNG, data, modules=FILMING)


def evaluate(bench):
    def run(bundle, data, modules, way=None):
        model, out = model_of(bench, bundle), bench.fresh()
        way = way(model, out) if way else cli("evaluate", model, data.manifest, "--split", "all", "--out", out)
        network = "torch_inference" if modules == TORCH else "inference"
        work = partial(predicting_work, bench, model, data, out, PASSES.get(("evaluate", bundle), 1), True, network)
        bench.time(f"`evaluate` {JOBS[bundle]}", data.title, way, modules, work)

    data, outlining = bench.data(USUAL), (*PLOTTING, "scipy.spatial")
    run(BREAST, bench.data(1, ("dcm",)), outlining)
    run(BREAST, data, outlining)
    statement, config = "sonobundle.evaluate(*given, split='all')", open_bundle(BREAST).config("evaluate")
    run(BREAST, data, outlining, lambda model, out: python(statement, model, data.manifest, out))
    run(BREAST, data, TORCH, lambda _, out: bundle_run(config, data.manifest, out, split="all"))
    for bundle in (NODES, DIAGNOSIS):
        run(bundle, data, (*PLOTTING, "sklearn.metrics"))
    run(RETRIEVAL, data, SEARCHING)


def search(bench):
    model, one = model_of(bench, RETRIEVAL), bench.data(1, ("dcm",))

    def index(data, way):
        out = bench.fresh("index")
        work = partial(predicting_work, bench, model, data, out, masks=True)
        bench.time("`index`", data.title, way(model, data.manifest, out), SEARCHING, work)
        return out

    index(bench.data(USUAL), partial(python, "sonobundle.index(*given)"))
    for data in (one, bench.data(USUAL), bench.data(10 * USUAL)):
        out = index(data, lambda model, manifest, out: cli("index", model, manifest, "--out", out))
    among, scan = f"an index of {data.count:,}", next(one.scans.iterdir())
    way = cli("search", out, "--text", "a tall nodule")
    bench.time("`search --text`", among, way, ("numpy", "onnxruntime", "faiss"), lambda: 0)
    for way in (cli("search", out, "--image", scan), python("sonobundle.search(given[0], image=given[1])", out, scan)):
        bench.time("`search --image`", among, way, SEARCHING, partial(predicting_work, bench, model, one))


def label(bench):
    require("monailabel", "make label-install")
    data, studies = bench.data(USUAL), bench.fresh("studies")
    usages = bench.aside("label_session.sit", BREAST, data.folder, studies, {"minutes": MINUTES})
    (run,) = studies.glob("sonobundle-label/runs/*/0*/")
    outlining, saving = predicting_work(bench, BREAST, data), bench.floor("writing", studies / "labels")
    serving, validated = (*RUNNING, "sonobundle.deploy.label.workarounds"), data._replace(held_out=data.count // 5)
    comparing = bench.floor("inference", run, 2 * validated.held_out)  # the new model with the earlier one
    learning = training_work(bench, BREAST, validated, run) + comparing
    floors = {
        "Start, and rank by uncertainty": (start_up(serving), outlining),
        "Outline each scan": (0, outlining + saving),
        "Save each label": (0, bench.floor("decoding", data.scans, data.masks) + saving),
        "`train` segmenter": (start_up((*serving, "timm", "onnx")) - start_up(serving), learning),
    }
    for (feature, floor), usage in zip(floors.items(), usages, strict=True):
        bench.row(feature, "Label", data.title, usage, *floor)


def deploy(bench, interpreter):
    out, model = bench.fresh(), open_bundle(BREAST).root
    imports = "from pathlib import Path; from sonobundle.deploy.package import write_package"
    way = python(f"{imports}; write_package(given[0], Path(given[1]))", BREAST, out)
    bench.time("`package`, no image", "", way, RUNNING, partial(bench.floor, "writing", out))
    require("holoscan", "make deploy-install", interpreter)
    for data in (bench.data(1, ("dcm",)), bench.data(USUAL, ("dcm",))):
        out = bench.fresh()
        way, modules = application(interpreter, model, data.scans, out), (*WRITING_DICOM, "monai.deploy.core")
        bench.time("`predict` segmenter", data.title, way, modules, partial(predicting_work, bench, model, data, out))


def archive(bench):
    """The limits on memory, and a report of an archive's size.

    The screens are 320 x 240, to save time: what is kept of a scan has the network's size, whatever its own.
    """
    time_training(bench, BREAST, bench.data(LARGE_TRAINING, ("jpg",), shrink=2), "archive")
    out = time_prediction(bench, BREAST, bench.data(LARGE_PREDICTION, ("jpg",), shrink=2))
    if not shutil.which("chromium"):
        raise NotInstalledError("chromium is not installed.")
    count, blank = bench.aside("screens.double_report", out), out / "blank.html"
    blank.write_text("<!doctype html>")
    pages = (blank, blank, out / "report.html")  # The first fills the disk's cache.
    _, empty, full = (measure(*browser(page, bench.fresh("profile")).command) for page in pages)
    title = f"{count:,} results; a blank page takes {empty.seconds:.2f} s"
    bench.row("Open the report", "Chromium", title, full, empty.cpu_seconds, 0)


def main():
    parts = (start, check, train, predict, clips, evaluate, search, label, deploy, archive)
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=named, default=list(named))
    parser.add_argument("--scale", type=float, default=1, help="of the number of scans")
    parser.add_argument("--work", type=Path, help="keep the data sets and runs here, for the next time")
    parser.add_argument("--deploy-python", type=Path, default=DEPLOY_PYTHON, help="the one that has MONAI Deploy")
    arguments = parser.parse_args()
    named["deploy"] = partial(deploy, interpreter=arguments.deploy_python)
    with tempfile.TemporaryDirectory() as scratch:
        bench, started = Bench((arguments.work or Path(scratch)).resolve(), arguments.scale), time.perf_counter()
        for name in arguments.only:
            bench.run(name, named[name])
    print(f"\nThe benchmark took {(time.perf_counter() - started) / 60:.1f} minutes.")
    return int(bench.failures > 0)


if __name__ == "__main__":
    sys.exit(main())
