"""Cells become the same float32 on every path, and a doubtful one is never guessed."""

from decimal import Decimal, localcontext

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from spamicity.records.numbers import feature_value
from tests.tables.files import rows_of, write


def beside_a_tie(value, nudge):
    """Just off halfway between two float32s, where rounding once and twice can differ."""
    halfway = (value + float(np.nextafter(np.float32(value), np.float32(0)))) / 2
    with localcontext(prec=60):
        return f"{Decimal(halfway) * (1 + nudge):.30e}"


float32s = st.floats(width=32, allow_nan=False, allow_infinity=False)
nudges = st.builds(Decimal.scaleb, st.integers(-9, 9).map(Decimal), st.integers(-24, -14))
numerals = st.one_of(
    st.floats(-3e38, 3e38).map(repr),
    st.integers(-(10**20), 10**20).map(str),
    st.builds("{:.{}f}".format, st.floats(-1e6, 1e6), st.integers(4, 25)),
    st.builds(beside_a_tie, float32s, nudges),
)


@given(st.lists(numerals, min_size=1, max_size=40))
@example(["1.00000005960464477539062500001", "16777217", "1e-46", "1e-400", ".5", "5.", "+1"])
def test_reading_a_number_rounds_through_float64_in_every_format(tmp_path_factory, cells):
    folder = tmp_path_factory.mktemp("numbers")
    forms = {
        "plain": "host,a\n" + "".join(f"h,{cell}\n" for cell in cells),
        "through arrow": "host,a\n" + "".join(f"h,{cell} \n" for cell in cells),
        "commas": "host;a;b\n" + "".join(f"h;{cell};0.5\n" for cell in cells).replace(".", ","),
        "records": "".join(f'{{"host": "h", "a": "{cell}"}}\n' for cell in cells),
    }
    paths = [write(folder, content, name) for name, content in forms.items()]
    pq.write_table(pa.table({"a": list(map(float, cells))}), folder / "parquet")

    for path in [*paths, folder / "parquet"]:
        good, bad = rows_of(path, ["a"])
        assert not bad
        assert [value for _, value in good.values()] == [np.float32(float(c)) for c in cells]


@given(st.lists(st.text("0123456789.-+eE nNaA?", max_size=5), min_size=1, max_size=20))
@example(["true"])
def test_a_cell_means_in_a_table_what_it_means_in_a_record(tmp_path_factory, cells):
    content = "host,a\n" + "h,0.5\n" * 30 + "".join(f"h,{cell}\n" for cell in cells)
    good, bad = rows_of(write(tmp_path_factory.mktemp("cells"), content), ["a"])

    for line, cell in enumerate(cells, 32):
        try:
            value = feature_value(cell)
        except ValueError:
            assert line in bad
        else:
            assert good[line][1] == (None if np.isnan(value) else np.float32(value))


@pytest.mark.parametrize("cell", ["", " ", '""', "?", "NA", "n/a", "#N/A", "nan", "NULL", r"\N"])
def test_reading_a_spelling_of_empty_gives_a_missing_value(file, cell):
    assert rows_of(file(f"a,b\n1,{cell}\n")) == ({2: ("1", 1, None)}, {})


@pytest.mark.parametrize(
    "cell", ["inf", "-Infinity", "1e39", "1e999", "yes", "-", "1e", "0x10", "1_0", "1.2.3", "1 2"]
)
def test_reading_an_unusable_cell_reports_its_line_and_column(file, cell):
    good, bad = rows_of(file(f"a,b\n1,2\n3,{cell}\n5,6\n"))

    assert good == {2: ("1", 1, 2), 4: ("3", 5, 6)}
    assert list(bad) == [3]
    assert bad[3].startswith("column 'b'")


@pytest.mark.parametrize(
    ("other", "cell", "value"),
    [
        ("0,5", "1,250", 1.25),
        ("0.5", "1.250", 1.25),
        ("5", "0,250", 0.25),
        ("5", "1,250", None),
        ("5", "1.250", None),
        ("0,5", "1.250", None),
        ("0.5", "1,250", None),
        ("0,5", "1.250,5", None),
    ],
)
def test_reading_a_possible_thousands_mark_needs_another_cell_to_settle_it(
    file, other, cell, value
):
    good, bad = rows_of(file(f"a;b\n{other};{cell}\n"))

    if value is None:
        assert "save it as a plain number" in bad[2]
    else:
        assert good[2][2] == value
