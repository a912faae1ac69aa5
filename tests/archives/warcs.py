"""WARC files written byte by byte, so that no library under test has a hand in them."""

import gzip

DATE = "2026-01-01T00:00:00Z"


def record(kind, url, block, *, date=DATE, content_type="application/http", digest=None, more=None):
    fields = {
        "WARC-Type": kind,
        "WARC-Target-URI": url,
        "WARC-Date": date,
        "WARC-Payload-Digest": digest,
        "Content-Type": content_type,
        "Content-Length": len(block),
        **(more or {}),
    }
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value is not None)
    return f"WARC/1.1\r\n{head}\r\n".encode() + block + b"\r\n\r\n"


def response(url, body="", *headers, status=200, type="text/html", kind="response", **fields):
    lines = [f"HTTP/1.1 {status} Reason", *([f"Content-Type: {type}"] if type else []), *headers]
    body = body.encode() if isinstance(body, str) else body
    return record(kind, url, "\r\n".join([*lines, "", ""]).encode() + body, **fields)


def redirect(url, location, **fields):
    return response(url, "<p>moved</p>", f"Location: {location}", status=301, **fields)


def page(url, word_count, **fields):
    """A page that tests recognise by its number of words."""
    return response(url, "<p>" + "word " * word_count, **fields)


def write_warc(path, records):
    """A name that ends in .gz gets a gzip member for each record, as crawlers write them."""
    pack = gzip.compress if path.suffix == ".gz" else bytes
    path.write_bytes(b"".join(map(pack, records)))
    return path
