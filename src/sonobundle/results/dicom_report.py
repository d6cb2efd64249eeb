"""The measurements and classes as a DICOM Structured Report, after template TID 1500."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import highdicom as hd
import numpy as np
from highdicom import sr
from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from sonobundle.results import dicom_codes as codes
from sonobundle.results.dicom_origin import Algorithm, Origin
from sonobundle.results.dicom_source import SourceImage
from sonobundle.results.lesion import Lesion
from sonobundle.results.result import NOTICE, Result
from sonobundle.scans.anatomy import named_organs
from sonobundle.scans.dicom_file import OUR_MANUFACTURER

_MOST_POINTS = 8000  # The attribute holds 64 kB.


def build_report(
    result: Result, source: SourceImage, origin: Origin, segments: Sequence[Dataset], **series: Any
) -> Dataset:
    """A group for each lesion of the key frame, and one for the whole scan if it has a class or no lesion."""
    groups: list[Any] = [
        _lesion_group(result, lesion, segment, source, origin)
        for lesion, segment in zip(result.lesions, segments, strict=False)
    ]
    if result.probabilities or not result.lesions:
        groups.append(_scan_group(result, source, origin))
    device = sr.DeviceObserverIdentifyingAttributes(
        uid.generate_uid(entropy_srcs=[OUR_MANUFACTURER, origin.model.digest]), name=OUR_MANUFACTURER
    )
    observer = sr.ObserverContext(sr.CodedConcept.from_code(codes.DEVICE), device)
    context = sr.ObservationContext(observer_device_context=observer)
    root = sr.MeasurementReport(context, codes.ULTRASOUND, groups)[0]
    notice = sr.TextContentItem(codes.COMMENT, NOTICE, sr.RelationshipTypeValues.CONTAINS)
    # highdicom would copy the tree and search it three times, which takes longer than building it. So it joins last.
    content, root.ContentSequence = [*root.ContentSequence, notice], []
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(codes.SCHEME, name="Terms of sonobundle")
    report = sr.ComprehensiveSR([source.dataset], root, is_complete=True, coding_schemes=[scheme], **series)
    report.ContentSequence = content
    return report


def _lesion_group(
    result: Result, lesion: Lesion, segment: Dataset, source: SourceImage, origin: Origin
) -> sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    # The tracking UID ties the group to its segment. dciodvfy rejects a reference to a frame of a segment.
    image = sr.SourceImageForRegion(source.dataset.SOPClassUID, source.uid, source.frame_numbers(result.key_frame))
    category, kind = codes.outlined(origin.model.organ)
    return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(segment.TrackingUID, segment.TrackingID),
        referenced_region=sr.ImageRegion(sr.GraphicTypeValues.POLYLINE, _contour(lesion), image),
        finding_category=category,
        finding_type=kind,
        finding_sites=_sites(result, source, origin),
        algorithm_id=_identify(origin.outliner or origin.model, source, spacing=lesion.spacing_source or "unknown"),
        measurements=_sizes(lesion) + _probabilities(lesion.probabilities, source),
        qualitative_evaluations=[sr.QualitativeEvaluation(codes.CUT_BY_EDGE, codes.YES)] * lesion.cut_by_edge,
    )


def _scan_group(result: Result, source: SourceImage, origin: Origin) -> sr.MeasurementsAndQualitativeEvaluations:
    verdicts = []
    if result.prediction:
        verdict = Code(source.text(f"class:{result.prediction}"), codes.SCHEME, source.text(result.prediction))
        verdicts.append(sr.QualitativeEvaluation(codes.PREDICTION, verdict))
    found_none = result.frame_lesions is not None and not result.lesions
    return sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(identifier="Scan"),
        finding_type=codes.NO_LESION if found_none else None,
        finding_sites=_sites(result, source, origin),
        algorithm_id=_identify(origin.outliner if found_none and origin.outliner else origin.model, source),
        measurements=_probabilities(result.probabilities, source),
        qualitative_evaluations=verdicts,
        source_images=[sr.SourceImageForMeasurementGroup(source.sop_class, source.uid)],
    )


def _contour(lesion: Lesion) -> np.ndarray:
    """A closed line through the centres of the lesion's outermost pixels, as (column, row) from the frame's corner."""
    contours, _ = cv2.findContours(lesion.blob.patch.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    points = max(contours, key=len)[:, 0]
    points = points[:: len(points) // _MOST_POINTS + 1] + np.array([lesion.box.left, lesion.box.top]) + 0.5
    return np.concatenate([points, points[:1]])


def _sizes(lesion: Lesion) -> list[sr.Measurement]:
    length, area = (codes.MM, codes.MM2) if lesion.spacing_mm else (codes.PIXELS, codes.PIXELS)
    sizes = [
        (codes.LONG_AXIS, lesion.long_axis_mm or lesion.long_axis_px, length),
        (codes.SHORT_AXIS, lesion.short_axis_mm or lesion.short_axis_px, length),
        (codes.AREA, lesion.area_mm2 or lesion.area_px, area),
        (codes.DEPTH_TO_WIDTH, lesion.depth_to_width, codes.NO_UNITS),
        (codes.LONG_TO_SHORT, lesion.long_to_short, codes.NO_UNITS),
    ]
    return [sr.Measurement(name, round(float(value), 3), unit) for name, value, unit in sizes]


def _probabilities(probabilities: Mapping[str, float] | None, source: SourceImage) -> list[sr.Measurement]:
    return [
        sr.Measurement(
            Code(source.text(f"p:{name}"), codes.SCHEME, source.text(f"Probability of {name}")), value, codes.NO_UNITS
        )
        for name, value in (probabilities or {}).items()
    ]


def _sites(result: Result, source: SourceImage, origin: Origin) -> list[sr.FindingSite]:
    """The model's organ, unless the header names another."""
    organ, named = origin.model.organ, named_organs(result.scan)
    if organ not in codes.SITES or (named and organ not in named):
        return []
    return [sr.FindingSite(codes.SITES[organ], codes.SIDES.get(source.laterality))]


def _identify(algorithm: Algorithm, source: SourceImage, **more: str) -> sr.AlgorithmIdentification:
    parameters = [f"{key}={value}" for key, value in (algorithm.parameters | more).items()]
    return sr.AlgorithmIdentification(source.text(algorithm.name), algorithm.version, parameters)
