"""Tables in several files, as Spark, Athena and BigQuery write them."""

import io

import numpy as np
import pandas as pd
import pytest

from spamicity.errors import SpamicityError
from spamicity.tables import read_rows
from tests.tables.files import CLEAN, FEATURES, HOSTS, IS_SPAM, WRITERS, write
from trainer.data.reading import read_labelled

FRAME = pd.read_csv(io.StringIO(CLEAN))


def save(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    write(folder, content, name)


@pytest.mark.parametrize("pattern", [None, "*", "part-*"])
@pytest.mark.parametrize("form", WRITERS)
def test_parts_are_read_in_order_past_empty_ones_and_markers(tmp_path, form, pattern):
    for number, rows in (0, FRAME[:0]), (1, FRAME[:1]), (2, FRAME[1:]):
        save(tmp_path, f"part-{number}.{form}", WRITERS[form](rows))
    for marker in "_SUCCESS", ".part-1.crc", "query.csv.metadata", "_temporary/0/part-3":
        save(tmp_path, marker, "no table")
    paths = sorted(tmp_path.glob(pattern)) if pattern else [tmp_path]

    table = read_labelled(paths)

    assert (table.hosts, table.is_spam.tolist(), table.notices) == (HOSTS, IS_SPAM, ())
    np.testing.assert_array_equal(table.features, FEATURES)
    assert tuple(host for rows in read_rows(paths) for host in rows.hosts) == HOSTS


@pytest.mark.parametrize("pattern", [None, "*", "*/*/*"])
@pytest.mark.parametrize("form", WRITERS)
def test_partition_folders_give_the_label_but_no_feature(tmp_path, form, pattern):
    for row, label in enumerate(["spam", "non%2Dspam", "__HIVE_DEFAULT_PARTITION__"]):
        content = WRITERS[form](FRAME[row : row + 1].drop(columns="class"))
        save(tmp_path, f"dt=2024050{row}/class={label}/part-0", content)

    table = read_labelled(sorted(tmp_path.glob(pattern)) if pattern else [tmp_path])

    assert (table.hosts, table.is_spam.tolist()) == (HOSTS[:2], [True, False])
    assert (table.names, table.unlabelled.hosts) == (("words", "pagerank"), HOSTS[2:])
    assert table.notices == (f"{tmp_path}: left out columns that only folder names give: 'dt'",)


def test_a_folders_files_are_read_in_the_order_of_their_numbers(tmp_path):
    for number in 10, 9:
        save(tmp_path, f"data_{number}.csv", f"m,n\n{number},0\n")

    assert [(rows.hosts, rows.features[0, 0]) for rows in read_rows(tmp_path)] == [
        (["1"], 9),
        (["2"], 10),
    ]


def test_two_folders_with_different_columns_are_joined(tmp_path):
    save(tmp_path, "content/part-0", FRAME.drop(columns="pagerank").to_csv(index=False))
    save(tmp_path, "links/part-0", FRAME[["host", "pagerank"]].to_parquet())

    table = read_labelled([tmp_path / "content", tmp_path / "links"])

    np.testing.assert_array_equal(table.features, FEATURES)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("_SUCCESS", "", "found no table in"),
        ("part-0", "host,n\n", "part-0: the file has a header but no rows"),
        ("part-0", "host,n\na,1\nb,2\nc,x\n", "part-0: line 4: column 'n'"),
        ("_delta_log/0.json", "{}", "Delta or Hudi table"),
    ],
)
def test_a_faulty_folder_names_the_file_and_the_cause(tmp_path, name, content, message):
    save(tmp_path, name, content)

    with pytest.raises(SpamicityError, match=message):
        read_labelled([tmp_path])
