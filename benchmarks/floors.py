"""What a path cannot do without, in CPU seconds: the bare library calls, timed on a sample of its own files."""

import gzip
import json
import re
import tempfile
import time
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

import av
import cv2
import numpy as np
import pydicom
from pydicom.encaps import generate_frames
from threadpoolctl import threadpool_limits

from sonobundle.bundles.catalog import GRAPH, open_trained
from sonobundle.data.duplicates import shrink
from sonobundle.files import read_json
from sonobundle.inference.runtime import open_session
from sonobundle.scans.reader import read
from sonobundle.transforms.preparation import to_grey

_SAMPLE = 6  # files of each kind

cv2.setNumThreads(0)  # A thread that spins while it waits would raise the floor.


def _cpu_seconds(call):
    started = time.process_time()
    call()
    return time.process_time() - started


def _warm(call, repeats=3):
    """The least of a few calls, so that the floor is low rather than high."""
    return min(_cpu_seconds(call) for _ in range(repeats))


def _over_files(paths, seconds_of):
    kinds = defaultdict(list)
    for path in paths:
        for file in filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]:
            kinds[file.suffixes[-2] if file.match("*.*.dcm") else "", file.suffix].append(file)
    return sum(
        len(files) * np.mean([seconds_of(file) for file in files[:: 1 + len(files) // _SAMPLE]])
        for files in kinds.values()
    )


def _decode(path):
    if path.suffix == ".mp4":
        with av.open(path) as video:
            colours = av.video.reformatter.VideoReformatter()
            return [colours.reformat(frame, format="rgb24").to_ndarray() for frame in video.decode(video=0)]
    if path.suffix != ".dcm":
        return cv2.imread(path, cv2.IMREAD_UNCHANGED)
    dataset = pydicom.dcmread(path)
    if not dataset.file_meta.TransferSyntaxUID.is_compressed:
        return dataset.pixel_array
    jpegs = generate_frames(dataset.PixelData, number_of_frames=dataset.NumberOfFrames)
    return [cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_UNCHANGED) for jpeg in jpegs]


def decoding(*paths):
    """Decoding these files, and those in these folders, once."""
    return _over_files(paths, lambda file: _warm(partial(_decode, file), 2))


def _encode_video(path, frames):
    with av.open(path, "w") as video:
        stream = video.add_stream("mpeg4", height=frames[0].shape[0], width=frames[0].shape[1])
        for pixels in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        video.mux(stream.encode())


def _rewriting(file, copy):
    if file.suffix in (".png", ".jpg"):
        return partial(cv2.imwrite, copy, _decode(file))
    if file.suffix == ".mp4":
        return partial(_encode_video, copy, _decode(file))
    if file.suffix == ".gz":
        voxels = gzip.decompress(file.read_bytes())
        return lambda: copy.write_bytes(gzip.compress(voxels, 1))
    if file.suffix == ".dcm":
        dataset = pydicom.dcmread(file)
        list(dataset.iterall())  # Elements that were never parsed would just be copied.
        return partial(dataset.save_as, copy)
    return partial(copy.write_bytes, file.read_bytes())


def writing(folder):
    """Encoding and saving each file in the folder, from its finished content."""
    with tempfile.TemporaryDirectory() as scratch:
        return _over_files([folder], lambda file: _warm(_rewriting(file, Path(scratch, file.name)), 2))


@cache
def _graph_costs(model):
    bundle, started = open_trained(model), time.process_time()
    session = open_session(bundle.root / GRAPH)
    loading = time.process_time() - started
    image = np.ones((1, bundle.in_channels, bundle.image_size, bundle.image_size), np.float32)
    return loading, _warm(partial(session.run, None, {"image": image}), 5)


def inference(model, images):
    """Loading the model's graph, and running it on so many images."""
    loading, each = _graph_costs(model)
    return loading + images * each


def keypoints(scans):
    """The search for copies has SIFT, on a thumbnail of each scan, in place of a network."""

    def seconds_of(file):
        scan = read(file)
        thumbnail = shrink(to_grey(scan.areas[0].cut(scan.frame(0))))
        return _warm(partial(cv2.SIFT.create(150, contrastThreshold=0.005).detectAndCompute, thumbnail, None))

    return _over_files([scans], seconds_of)


def _blueprint(model):
    """The model's `network_def` as text and the shape of an image, by which runs of one network share their timings."""
    bundle = open_trained(model)
    definition = json.dumps(read_json(bundle.config("inference"))["network_def"])
    return definition, (bundle.in_channels, bundle.image_size, bundle.image_size)


def _built(definition):
    """The network, and the seconds that building it took."""
    from sonobundle.training.saving import build_network

    started = time.process_time()
    return build_network(json.loads(definition)).eval(), time.process_time() - started


def torch_inference(model, images):
    """Building the model's torch network, and running it on so many images."""
    import torch

    definition, shape = _blueprint(model)
    network, building = _built(definition)
    with torch.inference_mode(), threadpool_limits(1):
        return building + images * _warm(partial(network, torch.ones(1, *shape)))


def export(model):
    """Building the model's network, and tracing it into a graph."""
    return _export_cost(*_blueprint(model))


@cache
def _export_cost(definition, shape):
    from sonobundle.training.saving import export_graph

    network, building = _built(definition)
    with tempfile.TemporaryDirectory() as scratch:
        return building + _cpu_seconds(partial(export_graph, network, shape, Path(scratch, "graph.onnx")))


def steps(run, views=1):
    """As many steps as the run took, on a batch that is ready, with no loss to speak of."""
    first, further = _step_costs(*_blueprint(run), views * read_json(run / "configs/train.json")["batch_size"])
    taken = int(re.search(r"(\d+) steps in", (run / "docs/README.md").read_text("utf-8"))[1])
    return first + (taken - 1) * further


@cache
def _step_costs(definition, shape, images):
    """Of the first step, which also sets up the kernels, and of the next."""
    import torch

    from sonobundle.engines.hardware import MixedPrecision
    from sonobundle.engines.networks import starting_network

    network = starting_network(_built(definition)[0], None, "cpu").train()
    optimizer, batch = torch.optim.AdamW(network.parameters()), torch.rand(images, *shape)

    def step():
        outputs = MixedPrecision()(batch, network)
        sum(output.mean() for output in (outputs if isinstance(outputs, tuple | list) else [outputs])).backward()
        optimizer.step()
        optimizer.zero_grad()

    return _cpu_seconds(step), _cpu_seconds(step)
