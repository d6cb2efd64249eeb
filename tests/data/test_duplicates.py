from itertools import combinations

import cv2
import numpy as np

from sonobundle.data.check import check
from sonobundle.data.duplicates import find_copies, fingerprint
from sonobundle.data.groups import sharing
from sonobundle.data.sources import load_cases


def test_resaved_recropped_and_reannotated_copies(clinic):
    scans = [clinic.tissue(seed, (240, 300), grain=3) for seed in range(7)]
    for index, scan in enumerate(scans):
        clinic.picture(f"{index}.png", scan)
    marked = cv2.putText(scans[2].copy(), "RT 10:00 + +", (20, 200), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2)
    copies = [scans[0], scans[1][30:, 20:260], marked, cv2.resize(scans[3], None, fx=0.6, fy=0.6), scans[4] // 2 + 9]
    for index, pixels in enumerate(copies):
        clinic.picture(f"{index}_copy.jpg", pixels, quality=60)
    report = check(clinic.root).to_json()
    assert report["duplicates"] == [[f"{index}.png", f"{index}_copy.jpg"] for index in range(5)]
    assert report["patients"] == 7


def test_mirrored_and_turned_copies(clinic):
    scans = [clinic.tissue(seed, (240, 300), grain=3) for seed in range(5)]
    copies = [np.fliplr(scans[0])[20:, 30:], np.flipud(scans[1]), np.rot90(scans[2])]
    assert find_copies([fingerprint(image.copy()) for image in scans + copies]) == [(0, 5), (1, 6), (2, 7)]


def test_screens_of_one_scanner_are_no_copies(clinic):
    screens = []
    for seed in range(6):
        screen = np.zeros((300, 400), np.uint8)
        for line in range(12):
            cv2.putText(screen, f"GAIN {line} MHz", (270, 24 * line + 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2)
        fan = cv2.ellipse(np.zeros_like(screen), (135, 10), (260, 260), 0, 60, 120, 1, -1)
        screens.append(screen + fan * clinic.tissue(seed, screen.shape, grain=3))
    assert find_copies([fingerprint(screen) for screen in [*screens, screens[2]]]) == [(2, 6)]


def test_blank_and_tiny_images(clinic):
    images = [np.zeros((50, 50), np.uint8), clinic.tissue(0, (2, 900)), np.ones((1, 1), np.uint8), clinic.tissue(1)]
    assert find_copies([fingerprint(image) for image in images]) == []
    assert find_copies([]) == []


def test_busi_groups_are_found(shared_data):
    report = check(shared_data / "busi")  # the folder, which says nothing of the groups
    published = {case.image: case.patient for case in load_cases(shared_data / "busi.csv")}
    groups = sharing(published[case.image] for case in report.cases)
    true, found = ({pair for group in some for pair in combinations(group, 2)} for some in (groups, report.copies))
    assert len(true & found) >= 0.9 * max(len(true), len(found))


def test_thyroid_patients_are_not_chained(shared_data):
    report = check(shared_data / "ddti.csv")
    assert all(len({report.cases[index].patient for index in group}) == 1 for group in report.copies)
    assert not report.blocking
