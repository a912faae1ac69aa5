"""The page's server answers its own page, and no other site."""

import pytest
from starlette.testclient import TestClient

from tests.review.reviews import HOSTILE, hosts, open_session
from trainer.review.web import web_app

OWN = "http://127.0.0.1:9467"
HOST = hosts(20).hosts[0]
ANSWER = f"/answer?host={HOST}&answer=spam"


@pytest.fixture
def session(tmp_path):
    texts = dict.fromkeys(["title", "snippet", "addresses"], [HOSTILE] * 20)
    return open_session(tmp_path, hosts(20), **texts)


@pytest.fixture
def client(session):
    return TestClient(web_app(session), base_url=OWN)


@pytest.mark.parametrize("path", [ANSWER, "/undo", "/search-everywhere?search=a"])
@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"origin": "null"},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:8000"},
        {"origin": f"{OWN}.other.example"},
        {"origin": "http://other.example", "sec-fetch-dest": "document"},
        {"origin": "http://other.example:9467", "host": "other.example:9467"},
    ],
)
def test_another_site_cannot_post(client, session, path, headers):
    session.answer(session.upcoming(1)[0], "normal")
    saved = session.file.path.read_bytes()
    assert client.post(path, headers=headers).status_code in (400, 403)
    assert session.file.path.read_bytes() == saved


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/", {}, 200),
        ("/", {"host": "localhost:8000"}, 200),  # As through an SSH tunnel.
        ("/", {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 200),
        ("/", {"host": "other.example:9467"}, 400),
        ("/", {"host": "127.0.0.1.other.example"}, 400),
        ("/", {"origin": "http://other.example"}, 403),
        ("/", {"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"}, 403),
        ("/page.js", {"sec-fetch-site": "cross-site", "sec-fetch-dest": "script"}, 403),
        ("/?search=a", {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 403),
        (ANSWER, {}, 405),
    ],
)
def test_another_site_may_only_link_to_the_start_page(client, path, headers, status):
    response = client.get(path, headers=headers)
    assert response.status_code == status
    assert "access-control-allow-origin" not in response.headers
    assert ("<h1>" in response.text) == (status == 200)


@pytest.mark.parametrize("parameter", ["search", "host", "queue"])
def test_text_from_a_page_or_an_address_is_escaped(client, parameter):
    page = client.get("/", params={parameter: HOSTILE})
    assert "&lt;script&gt;" in page.text
    assert not any(part in page.text for part in ("<script>", "<img", "href=/fetched>", "\u202e"))
    assert "default-src 'none'" in page.headers["content-security-policy"]


@pytest.mark.parametrize("query", [f"host={HOST}&answer=yes", "host=a.example%0Ab&answer=spam", ""])
def test_only_a_known_host_and_answer_are_saved(client, session, query):
    assert client.post(f"/answer?{query}", headers={"origin": OWN}).status_code == 400
    assert not session.file.path.exists()


def test_an_answer_sent_twice_is_saved_once_and_can_be_corrected(client, session):
    for _ in range(2):
        client.post(ANSWER, headers={"origin": OWN})
    page = client.get("/", params={"search": f"https://{HOST.upper()}/a"}).text
    assert (f"<h1>{HOST}</h1>" in page, "Labelled spam" in page) == (True, True)
    client.post(ANSWER.replace("spam", "normal"), headers={"origin": OWN})
    assert session.file.path.read_text() == f"host,label\n{HOST},spam\n{HOST},normal\n"
    assert +session.answers == {"normal": 1}


def test_a_failure_to_save_is_shown(client, session):
    session.file.path.mkdir()
    response = client.post(ANSWER, headers={"origin": OWN})
    assert (response.status_code, "cannot save answers" in response.text) == (409, True)
