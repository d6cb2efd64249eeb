import csv
import io
import subprocess
import sys
import unicodedata
import zipfile

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sonobundle.data import limits
from sonobundle.data.cells import parse_spacing
from sonobundle.data.sources import load_cases
from sonobundle.errors import InputError

quick = settings(
    max_examples=120, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def test_every_column_is_read(clinic):
    row = {
        "image": "a.png",
        "mask": "m.png | n.png",
        "label": "Benign",
        "patient": "007",
        "elastogram": "e.png",
        "report": "Oval, no halo.\n边界清晰",
        "exam": "E1",
        "zone": "R1",
        "spacing_mm": "0.08x0.07",
        "split": "Validation",
        "fold": "2.0",
        "Scanner": "GE",
    }
    (case,) = load_cases(str(clinic.manifest([row])))
    assert (case.image, case.name, case.origin) == (clinic.root / "a.png", "a.png", "data.csv row 2")
    assert case.masks == (clinic.root / "m.png", clinic.root / "n.png")
    assert (case.label, case.patient, case.split, case.fold) == ("benign", "007", "val", 2)
    assert (case.exam, case.zone, case.report, case.spacing_mm) == ("E1", "R1", row["report"], (0.08, 0.07))
    assert (case.elastogram, case.columns["scanner"]) == (clinic.root / "e.png", "GE")


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("image;label;spacing_mm\r\na.png;benign;0,08\r\n", 2),
        ("image\tlabel\tspacing_mm\ra.png\tbenign\t0.08", 2),
        ("image|label|spacing_mm\na.png|benign.|0.08 mm", 2),
        ('\ufeff IMAGE , Label ,Spacing (mm)\n a.png\u00a0, BENIGN , "0,08"\n', 2),
        ("Study 7; export, final\n\nimage,label,spacing_mm\n,,\n\na.png,benign,8e-2\n,,\n", 6),
        ("Image\nimage,label,spacing_mm,\na.png,benign,0.08,a remark\nimage,label,spacing_mm,\n", 3),
        ("sep=;\n;image;label;spacing_mm\n1;a.png;benign;.08\n", 3),
    ],
)
def test_forms_of_one_table(clinic, text, row):
    (case,) = load_cases(clinic.text("data.csv", text))
    assert (case.name, case.label, case.spacing_mm) == ("a.png", "benign", (0.08, 0.08))
    assert case.origin == f"data.csv row {row}"


def test_workbook_keeps_ids_and_finds_its_sheet(clinic):
    book = openpyxl.Workbook()
    book.active.append(["Image", "The name of the file"])
    book.active.append(["Patient", "The study id"])
    sheet = book.create_sheet("Cases")
    for row in (["Title"], [], ["Image", "Patient", "Label", "spacing_mm"], ["a.png", 7, 1.0, 0.08], ["b.png", "008"]):
        sheet.append(row)
    sheet["B4"].number_format = "000"
    book.save(clinic.path("data.xlsx"))
    first, second = load_cases(clinic.root / "data.xlsx")
    assert (first.patient, first.label, first.spacing_mm, first.origin) == ("007", "1", (0.08, 0.08), "data.xlsx row 4")
    assert (second.patient, second.label) == ("008", None)
    book.copy_worksheet(sheet)
    book.save(clinic.path("data.xlsx"))
    with pytest.raises(InputError, match="sheets Cases, Cases Copy"):
        load_cases(clinic.root / "data.xlsx")


@pytest.mark.parametrize(
    "cell",
    [
        "Scans\\甲状腺 é.png",
        ".\\scans\\甲状腺 é.PNG",
        '"D:\\study\\Scans\\甲状腺 é.png"',
        "\\\\server\\share\\Scans\\甲状腺 é.png",
        unicodedata.normalize("NFD", "Scans/甲状腺 é.png"),
    ],
)
def test_paths_from_other_systems(clinic, cell):
    scan = clinic.scan("Scans/甲状腺 é.png")
    assert load_cases(clinic.manifest([{"image": cell}]))[0].image.samefile(scan)


def test_a_namesake_from_another_folder_is_not_taken(clinic):
    clinic.scan("1.png")
    assert not load_cases(clinic.manifest([{"image": "D:\\patient 7\\1.png"}]))[0].image.exists()


def test_other_headers_are_mapped(clinic):
    path = clinic.manifest([{"File": "a.png", "Label": "m.png"}])
    with pytest.raises(InputError, match=r"'File', 'Label'.*--column image="):
        load_cases(path)
    (case,) = load_cases(path, {"image": "file", "mask": "Label"})
    assert (case.name, case.masks, case.label) == ("a.png", (clinic.root / "m.png",), None)
    with pytest.raises(InputError, match="no column 'Class'"):
        load_cases(path, {"image": "File", "label": "Class"})
    with pytest.raises(InputError, match="none of our columns"):
        load_cases(path, {"File": "image"})


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le"])
def test_other_encodings_are_told_how_to_save(clinic, encoding):
    with pytest.raises(InputError, match="CSV UTF-8"):
        load_cases(clinic.text("data.csv", "image\n甲状腺.png", encoding))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("image,label\n", "names no image"),
        ("image,label,Label\na.png,x,y", "more than one column 'label'"),
        ("image,spacing_mm\na.png,0,08", "row 2: has 3 cells"),
        ("image,spacing_mm\na.png,78", "row 2: spacing_mm is '78'"),
        ("image,split\na.png,holdout\nb.png,x", "row 2: the split is 'holdout'.*row 3"),
        ("image,fold\na.png,1.5", "row 2: the fold is '1.5'"),
        ('image,report\na.png,"open\nb.png,x\n', "row 2: a quote"),
    ],
)
def test_doubtful_tables_are_refused_with_the_cause(clinic, text, message):
    with pytest.raises(InputError, match=message):
        load_cases(clinic.text("data.csv", text))


def test_limits(clinic, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="more than 3 rows"):
        load_cases(clinic.text("data.csv", "image\n" + "a.png\n" * 3))
    with pytest.raises(InputError, match="more than 1,000 columns"):
        load_cases(clinic.text("data.csv", "image" + ",x" * 1000))
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**20)
    with zipfile.ZipFile(clinic.path("data.xlsx"), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2**21))
    with pytest.raises(InputError, match="more than 1 MB"):
        load_cases(clinic.root / "data.xlsx")


def test_joined_manifests_share_patients_and_tell_their_rows_apart(clinic):
    first = clinic.manifest([{"image": "1.png", "patient": "P1"}], "a/data.csv")
    second = clinic.manifest([{"image": "1.png", "patient": "p1"}], "b/data.csv")
    one, other = load_cases([first, second, first])
    assert one.patient == other.patient == "P1"
    assert other.origin.endswith("b/data.csv row 2")


def test_listing_inputs_imports_nothing_slow():
    code = "import sys, sonobundle.data.sources, sonobundle.data.masks; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "monai", "pandas", "scipy", "sklearn", "openpyxl"} & set(loaded)


@quick
@given(st.sampled_from(",;\t|"), st.lists(st.text('ab,;\t|"\n 甲', max_size=8), min_size=1, max_size=4))
def test_any_text_survives_any_separator(clinic, separator, texts):
    reports = [f"<{text}>" for text in texts]
    table = io.StringIO()
    csv.writer(table, delimiter=separator).writerows([["image", "report"], *(["a.png", text] for text in reports)])
    assert [case.report for case in load_cases(clinic.text("data.csv", table.getvalue()))] == reports


@quick
@given(st.floats(0.001, 5), st.sampled_from(".,"))
def test_spacing_survives_either_decimal_sign(spacing, sign):
    assert parse_spacing(str(spacing).replace(".", sign)) == (spacing, spacing)


@quick
@given(
    st.lists(
        st.sampled_from(["image", "mask", "fold", "spacing_mm", "C:\\", "\\\\", "x" * 300, *',;"\n\r|/1'])
        | st.text(max_size=2),
        max_size=25,
    )
)
def test_fuzzed_tables_give_cases_or_a_message(clinic, pieces):
    try:
        cases = load_cases(clinic.text("data.csv", "image," + "".join(pieces)))
    except InputError as error:
        assert "data.csv" in str(error) and "\n" not in str(error)
    else:
        assert cases and all(case.name for case in cases)


@settings(quick, max_examples=40)
@given(st.integers(0, 2000), st.binary(min_size=1, max_size=4))
def test_fuzzed_workbooks_give_cases_or_a_message(clinic, place, noise):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["image"])
    book.active.append(["a.png"])
    book.save(file)
    with zipfile.ZipFile(file) as sound, zipfile.ZipFile(clinic.path("data.xlsx"), "w") as damaged:
        for name in sound.namelist():
            content = bytearray(sound.read(name))
            if name.endswith("sheet1.xml"):
                content[place % len(content) : place % len(content) + len(noise)] = noise
            damaged.writestr(name, bytes(content))
    try:
        assert len(load_cases(clinic.root / "data.xlsx")) == 1
    except InputError as error:
        assert "data.xlsx" in str(error)


def test_merged_cells_hold_for_all_their_rows(clinic):
    book = openpyxl.Workbook()
    for row in (["image", "Size", None, "patient"], [None, "long", "short"], ["a.png", 1, 1, "P1"], ["b.png"]):
        book.active.append(row)
    for row in (["c.png", 1, 1, "P2"], ["d.png"], ["e.png"]):
        book.active.append(row)
    for cells in ("A1:A2", "B1:C1", "D1:D2", "D3:D4", "D5:D6"):
        book.active.merge_cells(cells)
    book.save(path := clinic.path("data.xlsx"))
    assert [case.patient for case in load_cases(path)] == ["P1", "P1", "P2", "P2", None]
