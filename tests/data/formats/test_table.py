import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellarena.base.errors import InputError
from cellarena.data.formats import table as table_module
from cellarena.data.read import open_cells, read_counts


@given(
    transposed=st.booleans(),
    separator=st.sampled_from(",;\t| "),
    short_header=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoted=st.booleans(),
    above=st.sampled_from(["", "Counts of 2026, run 3\n\n", "# made by a pipeline\n", "sep=;\n"]),
    below=st.sampled_from(["", "\n\n", "\nSource:\n"]),
    gzipped=st.booleans(),
)
def test_every_way_to_save_a_table_gives_the_same_counts(
    tmp_path_factory,
    frame,
    assert_reads_as,
    transposed,
    separator,
    short_header,
    encoding,
    newline,
    quoted,
    above,
    below,
    gzipped,
):
    short_header |= separator == " "
    saved = (frame.T if transposed else frame).to_csv(
        sep=separator, index_label=False if short_header else None, quoting=2 if quoted else 0
    )
    content = (above + saved + below).replace("\n", newline).encode(encoding)
    path = tmp_path_factory.mktemp("table") / f"COUNTS.CSV{'.gz' * gzipped}"
    path.write_bytes(gzip.compress(content) if gzipped else content)
    assert_reads_as(path, frame)


def test_a_spreadsheets_padding_and_totals_are_no_cells(tmp_path, frame, assert_reads_as, monkeypatch):
    monkeypatch.setattr(table_module, "_CHUNK_VALUES", 200)
    summed = pd.concat([frame, frame.sum().to_frame("Total").T])
    lines, padding = summed.to_csv(index_label="Barcode").splitlines(), "," * 30
    lines = [f"My experiment{padding}", padding, *lines[:9], padding, *lines[9:], padding]
    (tmp_path / "x.csv").write_text("".join(f",{line},,\n" for line in lines))
    assert_reads_as(tmp_path / "x.csv", frame)


def test_decimal_commas_between_semicolons(tmp_path, frame, assert_reads_as):
    corrected = (frame**3 * np.random.default_rng(0).uniform(0.8, 1, frame.shape)).round(2)
    corrected.to_csv(tmp_path / "x.csv", sep=";", decimal=",")
    assert_reads_as(tmp_path / "x.csv", corrected)


@pytest.mark.parametrize("transposed", [False, True])
def test_labels_never_pass_for_a_gene(tmp_path, frame, assert_reads_as, transposed):
    labelled = frame.assign(Doublet=np.arange(40) % 2)
    (labelled.T if transposed else labelled.assign(kind="T cell")).to_csv(tmp_path / "x.csv")
    table = assert_reads_as(tmp_path / "x.csv", frame)
    np.testing.assert_array_equal(table.columns["Doublet"].astype(int), np.arange(40) % 2)


def test_names_and_descriptions_may_stand_in_any_column(tmp_path, frame, assert_reads_as):
    cells = frame.assign(kind="T", nCount_RNA=frame.sum(axis=1), barcode=frame.index).reset_index(drop=True)
    cells.to_csv(tmp_path / "cells.csv")
    frame.T.assign(Length=2000, symbol=frame.columns).to_csv(tmp_path / "genes.csv", index=False)
    for name in ("cells.csv", "genes.csv"):
        assert_reads_as(tmp_path / name, frame)


def test_numbers_that_are_no_counts(tmp_path, frame, assert_reads_as):
    numbered = frame.set_axis([str(number) for number in range(884_000, 0, -22_100)])
    (tmp_path / "bd.csv").write_text("####\n## Rhapsody\n" + numbered.to_csv(index_label="Cell_Index"))
    assert_reads_as(tmp_path / "bd.csv", numbered)
    frame.assign(__no_feature=5000).T.assign(gene_id=range(31)).to_csv(tmp_path / "htseq.tsv", sep="\t")
    assert_reads_as(tmp_path / "htseq.tsv", frame)
    assert_reads_as(frame.reset_index(names="barcode").astype(object), frame)


def test_repeated_names_stay_as_they_are(tmp_path, frame, assert_reads_as):
    repeated = frame.rename(columns={"G1": "G0"}, index={frame.index[1]: frame.index[0]})
    repeated.to_csv(tmp_path / "x.csv")
    assert_reads_as(tmp_path / "x.csv", repeated)


def test_an_orientation_that_cannot_be_told_needs_the_option(tmp_path, frame, assert_reads_as):
    plain = pd.DataFrame(frame.to_numpy(), [f"a{n}" for n in range(40)], [f"b{n}" for n in range(30)])
    plain.to_csv(tmp_path / "x.csv")
    with pytest.raises(InputError, match="--cells-in rows or --cells-in columns"):
        read_counts(tmp_path / "x.csv")
    assert_reads_as(tmp_path / "x.csv", plain, cells_in="rows")
    assert_reads_as(tmp_path / "x.csv", plain.T, cells_in="columns")


@pytest.mark.parametrize(("index", "header"), [(False, True), (True, False), (False, False)])
def test_a_table_may_lack_names(tmp_path, frame, assert_reads_as, index, header):
    frame.to_csv(tmp_path / "x.csv", index=index, header=header)
    expected = frame if index else frame.reset_index(drop=True).rename(index=str)
    expected = expected if header else expected.set_axis(list(map(str, range(30))), axis=1)
    assert_reads_as(tmp_path / "x.csv", expected, cells_in=None if index or header else "rows")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("", r"row 8 \(.*\), column 4 \(ACTB\) is empty"),
        ("n/a", r"row 8 \(.*\), column 4 \(ACTB\) holds 'n/a'"),
        ('"1,204"', "holds '1,204'"),
        ("1.204", "1.204 may be a fraction or a thousand"),
        ("1,2", "Expected 31 fields in line 9"),
    ],
)
def test_a_bad_value_is_named_with_its_place(tmp_path, frame, value, message):
    marked = frame.copy()
    marked.iloc[7, 2] = 987
    (tmp_path / "x.csv").write_text(marked.to_csv().replace(",987,", f",{value},"))
    with pytest.raises(InputError, match=message):
        read_counts(tmp_path / "x.csv")


def test_another_code_page_is_named(tmp_path, frame):
    frame.rename(columns={"G1": "TNFé"}).to_csv(tmp_path / "x.csv", encoding="cp1252")
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_counts(tmp_path / "x.csv")


@pytest.mark.parametrize(
    ("name", "options"),
    [("dense_cells_by_genes.csv", {"index_col": 0}), ("dense_genes_by_cells.tsv", {"sep": "\t"})],
)
def test_real_tables(shared, assert_reads_as, name, options):
    expected = pd.read_csv(shared / "data/formats" / name, **options)
    assert_reads_as(shared / "data/formats" / name, expected.T if "genes_by" in name else expected)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("place", [0, 7, 30])
@pytest.mark.parametrize(
    "sums",
    [
        lambda x: {"Summe": x.sum(axis=1)},
        lambda x: {"lib": x.sum(axis=1), "found": (x > 0).sum(axis=1), "again": x.sum(axis=1)},
        lambda x: {"before filtering": (x.sum(axis=1) * np.linspace(1.1, 1.3, len(x))).round()},
    ],
)
def test_totals_under_any_name_are_left_out_with_a_note(
    tmp_path, frame, assert_reads_as, transposed, place, sums
):
    table = frame.copy()
    for name, values in sums(frame).items():
        table.insert(place, name, values)
    (table.T if transposed else table).to_csv(tmp_path / "x.csv")
    assert_reads_as(tmp_path / "x.csv", frame)
    for source in (tmp_path / "x.csv", table):
        assert sorted(note.split("'")[1] for note in open_cells(source).notes) == sorted(sums(frame))


def test_a_spreadsheets_sum_does_not_hide_another_total(frame):
    table = frame.assign(depth=frame.sum(axis=1), Total=2 * frame.sum(axis=1))
    assert list(open_cells(table).table().genes) == list(frame.columns)


def test_a_total_of_the_genes_is_found_beside_antibodies(frame):
    antibody = np.random.default_rng(0).integers(10, 5000, len(frame))
    table = frame.assign(**{"CD3|pAbO": antibody, "depth": frame.sum(axis=1)})
    assert list(open_cells(table).table().genes) == list(frame.columns)


def test_a_gene_that_outweighs_the_others_stays(frame):
    table = frame.assign(HBB=np.random.default_rng(0).integers(500, 5000, len(frame)))
    assert open_cells(table).table().genes[-1] == "HBB"


@pytest.mark.parametrize("form", ["named", "numbered rows", "numbered cells", "numbers alone", "BD"])
def test_a_long_table_is_refused(tmp_path, frame, form):
    long = (
        frame.rename_axis(index="cell", columns="gene")
        .stack()
        .rename("count")
        .reset_index()
        .query("count > 0")
    )
    if form not in ("named", "numbered rows"):
        long["cell"] = pd.factorize(long["cell"])[0] + 274363
    if form == "numbers alone":
        long["gene"] = pd.factorize(long["gene"])[0]
    if form == "BD":
        long.columns = ["Cell_Index", "Gene", "RSEC_Adjusted_Molecules"]
        long = long.assign(RSEC_Reads=7 * long.iloc[:, 2], Raw_Molecules=long.iloc[:, 2] + 1)
    long.to_csv(tmp_path / "x.tsv", sep="\t", index=form == "numbered rows")
    for source in (tmp_path / "x.tsv", long):
        with pytest.raises(InputError, match="it is a long table"):
            open_cells(source)
