"""Each way of saving a table gives the clean file's result, or a message that names the cause."""

import bz2
import gzip
import io
import json
import os
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from spamicity.errors import SpamicityError
from spamicity.limits import MAX_FEATURES, MAX_RECORD_BYTES
from spamicity.tables import read_rows
from tests.tables.files import CLEAN, FEATURES, HOSTS, IS_SPAM, rows_of
from trainer.data.reading import read_labelled

HEADER, *ROWS = CLEAN.splitlines()
BODY = CLEAN.partition("\n")[2]
FRAME = pd.read_csv(io.StringIO(CLEAN))
ARFF_HEADER = """\
% A comment, with 'a quote
@RELATION 'hosts, weka.filters.Remove-R1'

@attribute host string
@ATTRIBUTE 'words'\tINTEGER
@attribute "pagerank" real % a comment
@attribute class{nonspam, spam}
@DATA
"""


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def records(shape):
    rows = FRAME.rename(columns={"class": "label"}).to_dict("records")
    return "".join(json.dumps(shape(**row)) + "\n" for row in rows)


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": "#" + CLEAN.replace(",", " "),
    "aligned": each_line(lambda line: "".join(cell.rjust(14) for cell in line.split(","))),
    "decimal commas": each_line(lambda line: line.replace(",", ";"))
    .replace("2.1", "2,1")
    .replace("0.5", "0,5")
    .replace("12.25", "12,25"),
    "quoted decimal commas": CLEAN.replace("2.1e-9", '"2,1e-9"')
    .replace("0.5", '"0,5"')
    .replace("-12.25", '"-12,25"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "quoted after spaces": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "hosts quoted after spaces": "words,pagerank,class,host\n"
    + "".join(f'{row[10:]},  "{row[:9]}"\n' for row in ROWS),
    "spaces around cells": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Hosts of the May crawl, 2007\n\n" + CLEAN,
    "title with an open quote": '"Hosts\n' + CLEAN,
    "long preamble": "Exported by the crawl team\n" * 40 + CLEAN,
    "padded title": "Hosts,,,\nRows,3,,\n,,,\n" + CLEAN,
    "grouped header": "key,content,content,key\n" + CLEAN,
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": each_line(lambda line: line + ",,"),
    "trailing separators in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in header": HEADER + ",\n" + BODY,
    "capitals": CLEAN.upper(),
    "other names": CLEAN.replace("host,", "Host Name,").replace("class", "is_spam"),
    "urls": CLEAN.replace("a.example", "http://A.example:80/"),
    "gzip": gzip.compress(CLEAN.encode()),
    "two gzip members": gzip.compress(CLEAN[:40].encode()) + gzip.compress(CLEAN[40:].encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "bzip2": bz2.compress(CLEAN.encode()),
    "backslash escapes": FRAME.assign(notes=['a "b", c', '5"', "C:\\"]).to_csv(
        index=False, doublequote=False, escapechar="\\", quoting=2
    ),
    "reversed hosts": "#host_rev,words,pagerank,class\n"
    + "".join(f"example.{row[0]}{row[9:]}\n" for row in ROWS),
    "pandas index": FRAME.to_csv(),
    "pandas index twice": pd.read_csv(io.StringIO(FRAME.to_csv())).reset_index().to_csv(),
    "r's write.table": '"host" "words" "pagerank" "class"\n'
    + "".join(f'"{n}" {row.replace(",", " ")}\n' for n, row in enumerate(ROWS, 7)),
    "weka's csv": CLEAN.replace("words", "'words'"),
    "parts end to end": "".join(f"\ufeff{HEADER}\n{row}\n" for row in ROWS),
    "notes": FRAME.assign(notes=['a "b", c', "two\n\nlines", None]).to_csv(index=False),
    "inches": HEADER + ",notes\n" + BODY.replace("\n", ',5" disk\n'),
    "latin-1 notes": (HEADER + ",notes\n" + BODY.replace("\n", ",café\n")).encode("latin-1"),
    "parquet": FRAME.to_parquet(),
    "parquet with index": FRAME.set_axis(pd.Index([9, 4, 5], name="rank")).to_parquet(),
    "parquet by host": FRAME.set_index("host").to_parquet(),
    "parquet of other types": FRAME.astype({"words": str, "class": "category"})
    .assign(tags=[[1], [], [2]])
    .to_parquet(),
    "arff": ARFF_HEADER + BODY,
    "arff quoted": ARFF_HEADER + "% rows\n" + "".join(f"'{r[:9]}'{r[9:]} % x\n" for r in ROWS),
    "arff weighted": ARFF_HEADER + BODY.replace("\n", ",{2}\n"),
    "arff gzip": gzip.compress((ARFF_HEADER + BODY).encode()),
    "json lines": records(lambda host, label, **f: {"host": host, "label": label, "features": f}),
    "flat json lines": records(dict),
    "json in capitals": records(lambda **fields: {k.upper(): v for k, v in fields.items()}),
    "json in mixed spellings": records(dict).replace('"host"', '"hostName"', 1),
    "json of strings": records(lambda **fields: {k: str(v) for k, v in fields.items()}),
    "json in envelopes": records(lambda **fields: {"schema": {}, "payload": fields}),
    "json flat and nested": records(dict).replace(
        '"words": 62, "pagerank": 2.1e-09', '"features": {"words": 62, "pagerank": 2.1e-09}'
    ),
    "line break in the header": CLEAN.replace("words", '"words\n"').replace("class", '"\nclass"'),
    "parquet with a map": FRAME[["host", "class"]]
    .assign(features=[list(row.items()) for row in FRAME[["words", "pagerank"]].to_dict("records")])
    .to_parquet(
        schema=pa.schema(
            {"host": "str", "class": "str", "features": pa.map_(pa.utf8(), pa.float64())}
        )
    ),
    "parquet with a struct": FRAME[["host", "class"]]
    .assign(features=FRAME[["words", "pagerank"]].to_dict("records"), fetched_at=5)
    .to_parquet(),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_reading_another_form_gives_the_clean_result(file, content):
    table = read_labelled([file(content, "table")])

    assert [name.lower() for name in table.names] == ["words", "pagerank"]
    np.testing.assert_array_equal(table.features, FEATURES)
    assert table.is_spam.tolist() == IS_SPAM
    assert table.hosts == HOSTS


WIDE = ",".join(f"f{n}" for n in range(MAX_FEATURES))
REFUSED = {
    "empty": ("", "is empty"),
    "blank": ("\n \n", "is empty"),
    "bare separators": (",,\n,,\n", "is empty"),
    "header only": (HEADER, "no rows"),
    "no header": (BODY, "found no header"),
    "header below data": (f"{ROWS[0]}\n{CLEAN}", "found no header"),
    "duplicate names": (CLEAN.replace("pagerank", "Words "), "several columns are named 'words'"),
    "two labels": (CLEAN.replace("pagerank", "label"), "choose with --label-column"),
    "no label": (CLEAN.replace("class", "kind"), "--label-column"),
    "one class": (CLEAN.replace(",spam", ",ham"), "0 spam and 3 normal hosts"),
    "stray word": (CLEAN.replace("1339", "many"), "line 3: column 'words': 'many' is not a number"),
    "thousands": (CLEAN.replace("1339", '"1,339"'), "line 3: .* thousands or decimals"),
    "percentages": ("a,b,class\n1,5%,spam\n2,7%,ham\n", "line 2: column 'b': .* formatted"),
    "short row": (CLEAN.replace("1339,", ""), "line 3: the row should have 4 cells but has 3"),
    "unnamed column": ("a,class\n1,5,spam\n2,1,\n3,4,ham\n", "2 names but the rows have 3 cells"),
    "second table": (CLEAN + "host,pagerank,words,class\n", "line 5: another header"),
    "totals": (CLEAN + "Total,1408,-11.75,\n", "line 5: 'Total' names a summary"),
    "json overflow": (records(dict).replace("1339", "1e39"), "line 2: .* beyond the range"),
    "json huge integer": (records(dict).replace("1339", "9" * 400), "line 2: .* beyond the range"),
    "units": (f"{HEADER}\n-,count,share,-\n{BODY}", "line 2: column 'words'"),
    "bad host": (CLEAN.replace("b.example", "b example"), "line 3: .* not a host name"),
    "utf-16": (CLEAN.encode("utf-16"), "not UTF-8"),
    "latin-1 header": (CLEAN.replace("words", "wörds").encode("latin-1"), "not UTF-8"),
    "workbook": (b"PK\x03\x04\x14\0\0\0\x08\0", "not UTF-8"),
    "json array": (FRAME.to_json(orient="records"), "one record a line"),
    "json list": (records(dict).replace("1339", "[1]"), "line 2: column 'words': .* not a number"),
    "json nan": (records(dict).replace("1339", "NaN"), "line 2: NaN is not JSON"),
    "json two on a line": (records(dict).replace("\n", "", 1), "line 1: "),
    "json number as host": (records(dict).replace('"b.example"', "5"), "line 2: .* not a host"),
    "cut zstd": (FORMS["zstd"][:-6], "cut short"),
    "json infinity": (records(dict).replace("1339", "Infinity"), "line 2: Infinity"),
    "json two spellings": (records(dict).replace("1339", '1, "Words": 2'), "line 2: .* 'Words'"),
    "cut gzip": (FORMS["gzip"][:-12], "cut short"),
    "cut parquet": (FORMS["parquet"][:-12], "cut short"),
    "cut arff": (ARFF_HEADER.replace("@DATA", ""), "no @data"),
    "relational arff": (ARFF_HEADER.replace("string", "relational"), "line 4: expected"),
    "feature sets": (FRAME.assign(feature_set=["1", "2", "1"]).to_csv(), "different feature sets"),
    "too many features": (
        f"{WIDE},extra,class\n" + "1," * 10_001 + "spam\n",
        "10,001 features are over the limit",
    ),
    "endless header": ("x" * (5 * MAX_RECORD_BYTES), "line 1: .* over the limit"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_reading_a_faulty_file_names_the_file_and_the_cause(file, content, message):
    with pytest.raises(SpamicityError, match=f"faulty.*{message}"):
        read_labelled([file(content, "faulty")])


def test_reading_a_missing_file_says_so(tmp_path):
    with pytest.raises(SpamicityError, match=r"absent\.csv cannot be read: No such file"):
        read_labelled([tmp_path / "absent.csv"])


def test_reading_as_many_features_as_the_limit_works(file):
    row = "1," * MAX_FEATURES
    table = read_labelled([file(f"{WIDE},class\n{row}spam\n{row}ham\n")])

    assert table.features.shape == (2, MAX_FEATURES)


@pytest.mark.parametrize("excess", [1, 9 * MAX_RECORD_BYTES])
def test_reading_a_line_over_the_limit_spoils_only_that_line(file, excess):
    longest = "1," + "x" * (MAX_RECORD_BYTES - 2)
    good, bad = rows_of(file(f"a,notes\n{longest}\n{longest}{'x' * excess}\n3,x\n"), ["a"])

    assert good == {2: ("1", 1), 4: ("3", 3)}
    assert bad == {3: "the line is over the limit of 1,000,000 bytes"}


def test_reading_sparse_arff_fills_in_zeros_and_first_nominals(file):
    table = read_labelled(
        [
            file(
                "@relation r\n@attribute 'it\\'s, a' numeric\n@attribute flag {5,6}\n"
                "@attribute colour {red,'dark blue'}\n@attribute class {spam,nonspam}\n@data\n"
                "{0 2.5,2 'dark blue'}\n{1 6, 3 nonspam},{3}\n{}\n?,'6',?,nonspam\n{0 1,3 ?}\n"
            )
        ]
    )

    assert table.names == ("it's, a", "flag")
    np.testing.assert_array_equal(table.features, [[2.5, 5], [0, 6], [0, 5], [np.nan, 6]])
    assert table.is_spam.tolist() == [True, False, True, False]


def test_reading_broken_arff_rows_reports_their_lines(file):
    good, bad = rows_of(file(ARFF_HEADER + f"{{9 1}}\n{{0}}\n'open,1,2,spam\n{ROWS[1]}\n"))

    assert good == {12: ("b.example", 1339, 0.5)}
    assert list(bad) == [9, 10, 11]


def test_reading_records_splits_chunks_where_the_feature_set_changes(file):
    path = file(
        '{"host": "a", "id": 7, "feature_set": "x", "features": {"n": 1}}\n{\n'
        '{"host": "b", "features": {"N": "2", "m": null}}\n'
    )
    first, second = read_rows(path)

    assert (first.feature_set, first.ids, [row.line for row in first.bad]) == ("x", [7], [2])
    assert (second.feature_set, second.names, second.bad) == (None, ("n", "m"), [])
    np.testing.assert_array_equal(second.features, [[2, np.nan]])


def test_reading_a_pipe_works(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=[FORMS["gzip"]])
    writer.start()

    assert read_labelled([pipe]).hosts == HOSTS
    writer.join()


@pytest.mark.parametrize("fault", ["empty", "duplicate names", "one class", "stray word"])
def test_training_on_a_faulty_file_gives_one_line_and_no_registry(cli, file, tmp_path, fault):
    content, message = REFUSED[fault]
    status, out, err = cli("train", file(content), "--registry", tmp_path / "models")

    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert not (tmp_path / "models").exists()


@pytest.mark.parametrize("key", ["host", "hostid"])
@pytest.mark.parametrize("summary", ["Total,3", "GRAND TOTAL,n/k", '"Average:",1.5'])
def test_reading_a_summary_row_reports_it_and_keeps_the_hosts(file, key, summary):
    good, bad = rows_of(file(f"{key},a\ntotal.example,1\n{summary}\nhttp://total,2\n"))

    assert good == {2: ("total.example", 1), 4: ("http://total", 2)}
    assert list(bad) == [3]
    assert "names a summary" in bad[3]


def test_reading_an_extracted_host_named_like_a_summary_keeps_it(file):
    good, bad = rows_of(file("host,feature_set,a\nmax,v1,1\nTotal,,1\n"))

    assert (list(good), list(bad)) == ([2], [3])


def test_reading_ids_saved_as_floats_gives_the_integers(file):
    good, _ = rows_of(file("hostid,a\n1e+05,1\n12.0,1\n1e5,1\n"))

    assert [host for host, _ in good.values()] == ["100000", "12", "1e5"]


def test_reading_a_summary_row_under_ids_alone_reports_it(file):
    good, bad = rows_of(file("id,a\nr1,1\nTotal,1\n"))

    assert (list(good), list(bad)) == ([2], [3])


@pytest.mark.parametrize("apart", [1, 200])
def test_stray_quotes_in_two_rows_swallow_no_row_between(file, apart):
    titles = ['"Best deals', *["Plain"] * (apart - 1), 'TV 32"', "Plain"]
    rows = "".join(f"h{n}.example\t{title}\t{n}\t0.5\n" for n, title in enumerate(titles))
    good, bad = rows_of(file("host\ttitle\ta\tb\n" + rows), ["a"])

    assert list(good.values()) == [(f"h{n}.example", n) for n in range(1, len(titles))]
    assert "a quote is left open" in bad[2]


def test_a_cell_of_two_lines_in_the_middle_of_a_wide_row_stays_one_row(file):
    content = 'host,a,b,title,c,d,e\nh.example,1,2,"one\ntwo",3,4,5\n'

    assert rows_of(file(content), ["a", "e"]) == ({2: ("h.example", 1, 5)}, {})
