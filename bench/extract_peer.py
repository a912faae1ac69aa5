"""The usual pipeline for filtering a crawl: FastWARC, Resiliparse's plain text, and fastText."""

import sys
from collections import defaultdict
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

import fasttext
import orjson
from fastwarc.warc import ArchiveIterator, WarcRecordType
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str, detect_encoding
from resiliparse.parse.html import HTMLTree

PAGES = WarcRecordType.response | WarcRecordType.resource
# The guess reads 128 kB by default, which is slower and seldom better.
GUESSED_BYTES = 8000


def read_texts(archive):
    """Yield the host and the text of each page."""
    with archive.open("rb") as file:
        for record in ArchiveIterator(file, record_types=PAGES):
            body = record.reader.read()
            encoding = detect_encoding(body, max_len=GUESSED_BYTES, from_html_meta=True)
            tree = HTMLTree.parse(bytes_to_str(body, encoding))
            text = extract_plain_text(tree, preserve_formatting=False)
            yield urlsplit(record.headers["WARC-Target-URI"]).netloc, text.replace("\n", " ")


def train(archive, folder):
    """Train a model with word pairs. Its labels are made up, as only its speed is of interest."""
    lines = folder / "texts.txt"
    texts = enumerate(islice(read_texts(archive), 300))
    lines.write_text("".join(f"__label__{n % 2} {text}\n" for n, (_, text) in texts), "utf-8")
    model = fasttext.train_supervised(
        str(lines), wordNgrams=2, bucket=200_000, epoch=1, lr=0.01, thread=1, verbose=0
    )
    model.save_model(str(folder / "model.bin"))


def load(folder):
    return fasttext.load_model(str(folder / "model.bin"))


def count_pages(archive):
    with archive.open("rb") as file:
        return sum(1 for _ in ArchiveIterator(file, record_types=PAGES))


def score_hosts(model, archive, output):
    """Write each host's mean score."""
    scores = defaultdict(list)
    for host, text in read_texts(archive):
        # The wrapper `model.predict` fails with numpy 2, and this call is the faster one anyway.
        [(probability, label)] = model.f.predict(text + "\n", 1, 0.0, "strict")
        scores[host].append(probability if label == "__label__1" else 1 - probability)
    with output.open("wb") as file:
        for host, values in scores.items():
            file.write(orjson.dumps({"host": host, "score": sum(values) / len(values)}) + b"\n")


if __name__ == "__main__":
    model_folder, archive, output = map(Path, sys.argv[1:])
    score_hosts(load(model_folder), archive, output)
