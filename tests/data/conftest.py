import csv
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage, UltrasoundImageStorage, generate_uid


class Clinic:
    """Writes small scans, masks and manifests into a folder."""

    def __init__(self, root):
        self.root = root

    @staticmethod
    def tissue(seed, shape=(48, 64), grain=1.0):
        speckle = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=shape), (0, 0), grain)
        return np.clip(110 + 35 * speckle / speckle.std(), 10, 255).astype(np.uint8)

    @staticmethod
    def lesion(shape=(48, 64)):
        return cv2.ellipse(np.zeros(shape, np.uint8), (30, 22), (14, 9), 0, 0, 360, 1, -1).astype(bool)

    def path(self, name):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def picture(self, name, pixels, **options):
        Image.fromarray(pixels).save(self.path(name), **options)
        return self.root / name

    def scan(self, name, seed=0):
        return self.picture(name, self.tissue(seed))

    def mask(self, name):
        return self.picture(name, self.lesion())

    def dicom(self, name, seed, patient, trace=False, modality="US"):
        dataset = Dataset()
        dataset.SOPClassUID = UltrasoundImageStorage if modality == "US" else SecondaryCaptureImageStorage
        dataset.SOPInstanceUID = generate_uid()
        dataset.Modality, dataset.PatientID = modality, patient
        dataset.set_pixel_data(self.tissue(seed), "MONOCHROME2", 8)
        if trace:
            region = Dataset()
            region.RegionSpatialFormat = region.RegionDataType = 3  # a pulsed-wave Doppler spectrum
            region.RegionLocationMinX0 = region.RegionLocationMinY0 = 0
            region.RegionLocationMaxX1, region.RegionLocationMaxY1 = 63, 47
            dataset.SequenceOfUltrasoundRegions = [region]
        dataset.save_as(self.path(name), enforce_file_format=True)

    def text(self, name, text, encoding="utf-8"):
        self.path(name).write_bytes(text.encode(encoding))
        return self.root / name

    def manifest(self, rows, name="data.csv"):
        with self.path(name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
            writer.writeheader()
            writer.writerows(rows)
        return self.root / name

    def rows(self, count, **columns):
        """Rows of distinct outlined scans. Each further column is a function of the row's position."""
        self.mask("mask.png")
        for index in range(count):
            self.scan(f"{index}.png", index)
        return [
            {"image": f"{index}.png", "mask": "mask.png"} | {name: cell(index) for name, cell in columns.items()}
            for index in range(count)
        ]


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path)


@pytest.fixture
def shared_data():
    folder = Path(__file__).resolve().parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder
