"""Which images belong together: those of one patient, and copies of one scan."""

from collections.abc import Sequence
from dataclasses import replace

from sonobundle.data.case import Case
from sonobundle.data.duplicates import find_copies
from sonobundle.data.groups import connect, sharing
from sonobundle.data.patient_ids import id_in_header, telling_id
from sonobundle.data.survey import Sighting, survey


def identify_patients(cases: Sequence[Case]) -> list[Case]:
    """Give each case a patient: its own, else the DICOM patient id, else one that it shares with its copies."""
    cases = [case if case.patient else replace(case, patient=id_in_header(case.image)) for case in cases]
    if all(case.patient for case in cases):
        return cases
    sightings = survey([Case(case.image, case.name) for case in cases])
    return fill_patients(cases, sightings, copy_groups(sightings))


def stated_patients(cases: Sequence[Case], sightings: Sequence[Sighting]) -> list[str | None]:
    """The patient according to the manifest or the DICOM header."""
    return [case.patient or telling_id(sighting.patient_id) for case, sighting in zip(cases, sightings, strict=True)]


def fill_patients(cases: Sequence[Case], sightings: Sequence[Sighting], copies: Sequence[Sequence[int]]) -> list[Case]:
    patients = stated_patients(cases, sightings)
    for group in copies:
        shared = next(filter(None, (patients[index] for index in group)), cases[group[0]].origin)
        for index in group:
            patients[index] = patients[index] or shared
    return [replace(case, patient=patient or case.origin) for case, patient in zip(cases, patients, strict=True)]


def copy_groups(sightings: Sequence[Sighting]) -> list[list[int]]:
    """The positions of images that are identical or near-duplicates, two or more in each group."""
    identical = sharing([sighting.digest for sighting in sightings])
    repeats = {index for group in identical for index in group[1:]}
    prints = {
        index: sighting.fingerprint
        for index, sighting in enumerate(sightings)
        if sighting.fingerprint is not None and index not in repeats
    }
    positions = list(prints)
    near = [(positions[first], positions[second]) for first, second in find_copies(list(prints.values()))]
    return [group for group in connect(len(sightings), [*identical, *near]) if len(group) > 1]
