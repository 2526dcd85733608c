"""The page on which a person rates a sheet, and who may reach it."""

import codecs
import json
import signal
import socket
import stat
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests
from support.browser import chromium, serious_findings
from support.commands import ranktrial, refusal, start, write, write_lines
from support.rated_world import PAIR, TEXTS, read_sheet, save_sheet, truth
from support.rating_page import Client
from support.servers import serving

from ranktrial import InputError, compare, evaluate, label
from ranktrial.formats.labels import sheet_csv

pytestmark = [pytest.mark.usefixtures("world"), pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")]
SHEET = 'query,docid,rating,title,text\nred,a,,Hat,"Warm, red"\nred,b,,Shoe,\n'
PICTURE = b'<svg xmlns="http://www.w3.org/2000/svg" width="300" height="200"><rect width="300" height="200"/></svg>'


def test_only_whoever_has_the_address_gets_in(capfd):
    with label(write("s.csv", SHEET), no_browser=True) as page:
        client, port = Client(page), urlsplit(page.url).port
        pair = client.open_tab()
        for path in ("/", "/?token=é", "/?once=x", "/open", f"/open?token={client.token}", "/s.csv"):
            assert {send(client.origin + path).status_code for send in (requests.get, requests.post)} == {403}
        for headers in (
            {"X-Token": ""},
            {"Origin": "https://example.com"},
            {"Origin": "null"},
            {"Host": "example.com"},
        ):
            assert client.rate(pair, "3", headers) == 403
        assert requests.get(page.url, headers={"Host": f"example.com:{port}"}).status_code == 403
        once = page.one_time_url()
        assert [requests.get(once).status_code for _ in range(2)] == [200, 403]
        reply = requests.get(page.url)
        assert ("frame-ancestors 'none'" in reply.headers["content-security-policy"], len(reply.cookies)) == (True, 0)
        with socket.socket() as beside:
            beside.bind(("127.0.0.2", port))  # It would be taken, if the page listened on every address.
    assert (Path("s.csv").read_text(), capfd.readouterr()) == (SHEET, ("", ""))


def test_a_rating_changes_one_cell_of_the_sheet_as_it_now_is():
    path = write("s.csv", "\ufeffRated in May\nquery;docid;rating;note\né;a;;=1\né;b;;\n")
    path.chmod(0o600)
    with label(path, no_browser=True) as page:
        client = Client(page)
        first, second = client.open_tab(), client.open_tab()
        write(path, "\ufeffRated in May\nquery;docid;rating;note\né;b;1;\né;a;;=1\n")
        assert [client.rate(first, "2"), client.rate(second, "3"), client.rate(first, "=2")] == [200, 409, 422]
    assert path.read_text() == "\ufeffRated in May\nquery;docid;rating;note;also_given\né;b;1;;3\né;a;2; =1;\n"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_what_cannot_be_served_is_refused():
    write("s.csv", SHEET)
    assert "no sheet to rate" in refusal("label", "old.trec")
    assert "Did you mean 'title'" in refusal("label", "s.csv", "--fields", "titel")
    assert "at most 10,000" in refusal("label", write("long.csv", SHEET + "red,c,,,\n" * 10_000))
    with label("s.csv", no_browser=True) as page:
        assert "Another 'ranktrial label'" in refusal("label", "s.csv")
        assert "Choose another" in refusal("label", write("t.csv", SHEET), "--port", urlsplit(page.url).port)


@contextmanager
def served(sheet):
    with start("label", sheet, "--no-browser") as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.mark.parametrize("width", [1280, 360])
def test_a_sheet_is_rated_by_keyboard_through_a_reload_and_a_restart(browser, width):
    def ratings():
        return [row["rating"] for row in sorted(read_sheet(), key=lambda row: int(row["row"]))]

    def shows(place):
        expect(page.locator("#query")).to_have_text(rows[place]["query"])
        expect(page.locator("#text")).to_contain_text(f"<{rows[place]['docid']}> <script>alert(1)</script>")

    def press(key, count):
        page.keyboard.press(key)
        expect(page.locator("#count")).to_have_text(count.replace("N", str(len(rows))))

    referrers, faults = [], []

    def picture(request, _):
        referrers.append(request.headers["referer"])
        return 200, PICTURE, {"content-type": "image/svg+xml"}

    with serving(picture) as pictures:
        from playwright.sync_api import expect

        words = "<script>alert(1)</script> " + "long " * 600 + "x" * 200
        docs = [
            {"id": f"d{n}", "text": f"<d{n}> {words}", "brand": "Acme", "img": f"{pictures}/{n}"} for n in range(25)
        ]
        write_lines("corpus.jsonl", docs)
        ranktrial(
            "audit", *PAIR, *TEXTS, "--budget", 40, "--fields", "brand", "--picture", "img", "--output", "audit.csv"
        )
        save_sheet(sorted(rows := read_sheet(), key=lambda row: row["docid"]))
        page = browser.new_page(viewport={"width": width, "height": 720})
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        with served("audit.csv") as (process, url):
            page.goto(url)
            shows(0)
            expect(page.locator("#picture")).to_be_visible()
            expect(page.locator("#fields")).to_have_text("brandAcme")
            for button in page.locator("footer button").all():
                expect(button).to_be_in_viewport(ratio=1)
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert serious_findings(page) == []
            press("3", "1 of N rated")
            assert ratings()[:2] == ["3", ""]
            press("s", "1 of N rated, 1 skipped")
            press("1", "2 of N rated, 1 skipped")
            page.reload()
            shows(3)
            press("u", "1 of N rated, 1 skipped")
            shows(2)
            process.kill()
            process.wait()
            page.keyboard.press("2")
            expect(page.locator("#trouble")).to_contain_text("Not saved")
            shows(2)
            assert ratings()[:3] == ["3", "", ""]
        with served("audit.csv") as (process, url):
            page.goto(url)
            for place in range(2, len(rows)):
                shows(place)
                press(str(truth(rows[place]["qid"], rows[place]["docid"])), f"{place} of N rated, 1 skipped")
            page.locator("#again").press("Enter")
            shows(1)
            press("0", "N of N rated")
            expect(page.locator("#done")).to_be_visible()
            process.send_signal(signal.SIGINT)
            assert (process.wait(), f"{len(rows)} of {len(rows)} pairs rated" in process.stderr.read()) == (0, True)
    assert ratings() == ["3", "0", *(str(truth(row["qid"], row["docid"])) for row in rows[2:])]
    assert (faults, set(referrers)) == ([], {None})
    assert compare("old.trec", "new.trec", audit="audit.csv").to_dict()["audit"]["n_labels"] == len(rows)


NEXT_QUERY = """async () => {
  for (let waited = 0; !count.textContent; waited += 5) {
    if (waited > 10000) throw new Error("The page showed nothing new.");
    await new Promise((resolve) => setTimeout(resolve, 5));
  }
  return pair.hidden ? null : query.textContent;
}"""


class Tab:
    """A browser tab whose clock stands still until it is moved. Each action waits for what the page shows next."""

    def __init__(self, context, url, storage=None):
        self.page = context.new_page()
        self.page.add_init_script("window.now = 0; performance.now = () => window.now")
        if storage is not None:
            self.page.add_init_script(f"Object.assign(sessionStorage, {json.dumps(storage)})")
        self.after(lambda: self.page.goto(url), loads=True)

    def after(self, action, loads=False):
        if not loads:
            self.page.evaluate("count.textContent = ''")
        action()
        return self.page.evaluate(NEXT_QUERY)

    def press(self, keys):
        """Returns the query that is shown after the last key."""
        return [self.after(lambda key=key: self.page.keyboard.press(key)) for key in keys][-1]

    def text(self, selector):
        return self.page.inner_text(selector)


@pytest.fixture
def rating(browser):
    """Serves a sheet, and gives the server and a function that opens a tab on it."""

    @contextmanager
    def serve(sheet, **device):
        faults, device = [], {"viewport": {"width": 360, "height": 480}} | device
        with label(sheet, no_browser=True) as server, browser.new_context(**device) as context:
            context.on("weberror", faults.append)
            yield server, lambda storage=None: Tab(context, server.url, storage)
        assert faults == []

    return serve


def numbered_sheet(count, first_ratings=""):
    rows = (f"q{n},d{n},{first_ratings[n : n + 1]},Thing,words\n" for n in range(count))
    return write("s.csv", "query,docid,rating,title,text\n" + "".join(rows))


def column(name="rating"):
    return "".join(row.get(name) or "-" for row in read_sheet("s.csv"))


def test_two_tabs_share_the_rows_and_each_undoes_only_its_own(rating):
    with rating(numbered_sheet(40)) as (_, new_tab):
        one, other = new_tab(), new_tab()
        for _ in range(10):
            one.press("3")
            other.press("0")
        assert (one.press("u"), column()[:21]) == ("q18", "30" * 9 + "-0-")
        assert (other.after(other.page.reload, loads=True), other.press("u")) == ("q21", "q19")
        one.press("3" * 11)
        assert other.press("0" * 11) is None
    assert column() == "30" * 10 + "3" * 10 + "0" * 10


def test_a_duplicated_or_new_tab_cannot_reach_the_ratings_of_another(rating):
    with rating(numbered_sheet(6, "2")) as (_, new_tab):
        first = new_tab()
        first.press("3")
        first.after(first.page.reload, loads=True)
        copy = new_tab(first.page.evaluate("({...sessionStorage})"))
        assert (first.text("#query"), copy.text("#query")) == ("q2", "q3")
        assert (copy.press("u"), column()) == ("q0", "23----")  # It goes back to what the sheet came with.
        copy.press("0")
        assert (first.press("u"), column()) == ("q1", "0-----")


def test_the_pair_of_a_closed_tab_is_the_next_to_be_dealt(rating):
    with rating(numbered_sheet(6)) as (_, new_tab):
        closed, other = new_tab(), new_tab()
        closed.page.evaluate("() => { const send = fetch; fetch = (...given) => (window.sent = send(...given)); }")
        closed.page.evaluate("async () => { dispatchEvent(new Event('pagehide')); await window.sent; }")
        assert (other.text("#query"), other.press("3")) == ("q1", "q0")


def test_an_idle_tab_loses_its_pair_but_not_a_late_rating(rating, monkeypatch):
    with rating(numbered_sheet(8)) as (_, new_tab):
        late, hidden, busy = new_tab(), new_tab(), new_tab()
        monkeypatch.setattr("ranktrial.judging.page.tabs.monotonic", lambda: time.monotonic() + 600)
        assert [busy.press("3") for _ in range(3)] == ["q0", "q1", "q3"]
        assert late.press("2") == "q4"
        assert "rated 3 elsewhere first" in late.text("#trouble")
        assert (column(), column("also_given"), late.page.is_enabled("#undo")) == ("333-----", "2-------", False)
        assert (
            hidden.after(lambda: hidden.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")) == "q5"
        )
    write("run.json", json.dumps({"q0": {"d0": 1}}))
    scores = evaluate("run.json", qrels="s.csv", measures="dcg@1")
    assert (scores.metrics["dcg@1"], [one for one in scores.warnings if "also_given" in one]) == (3, [])


def test_the_last_pair_is_offered_to_both_tabs_and_undoing_a_skip_spares_the_rating(rating):
    with rating(numbered_sheet(2)) as (_, new_tab):
        one, other = new_tab(), new_tab()
        assert other.press("3") == "q0"
        one.press("s")
        other.press("2")
        one.press("u")
        assert (column(), "changed elsewhere" in one.text("#trouble")) == ("23", True)


@pytest.mark.parametrize("by_touch", [False, True])
def test_a_double_click_rates_one_pair_and_keys_never_wait(rating, by_touch):
    def click(count):
        if by_touch:
            tab.page.touchscreen.tap(*middle)
        else:
            tab.page.mouse.move(*middle)
            tab.page.mouse.down(click_count=count)
            tab.page.mouse.up(click_count=count)

    with rating(numbered_sheet(8), has_touch=by_touch) as (_, new_tab):
        tab = new_tab()
        box = tab.page.locator("[data-grade='3']").bounding_box()
        middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        assert tab.after(lambda: click(1)) == "q1"
        tab.page.evaluate("window.now += 300")
        click(1)
        if not by_touch:  # The system may be set to a slower double click.
            tab.page.evaluate("window.now += 400")
            click(2)
            tab.page.evaluate("window.now -= 400")
        assert (tab.press("00"), column()) == ("q3", "300-----")
        tab.page.evaluate("window.now += 1000")
        assert tab.after(lambda: (tab.page.tap if by_touch else tab.page.click)("[data-grade='0']")) == "q4"


def audit_with_skips(is_skipped):
    """Returns the rows in the order drawn. All but the first are answered, and the sheet is sorted otherwise."""
    ranktrial("audit", *PAIR, *TEXTS, "--budget", 40, "--output", "audit.csv")
    rows = read_sheet()
    for number, row in enumerate(rows, 1):
        row["skipped"] = "yes" if is_skipped(number) else ""
        row["rating"] = "" if row["skipped"] or number == 1 else truth(row["qid"], row["docid"])
    save_sheet(sorted(rows, key=lambda row: row["docid"]))
    return rows


def test_a_rater_who_skipped_too_many_is_led_to_as_many_as_the_audit_needs(rating):
    def labels_used():
        return compare("old.trec", "new.trec", audit="audit.csv").to_dict()["audit"]["n_labels"]

    rows = audit_with_skips(lambda number: number % 5 == 0)
    with rating("audit.csv", viewport={"width": 568, "height": 320}) as (server, new_tab):
        tab = new_tab()
        tab.press("2")
        told = "for the audit to give a verdict. Rate 1 of the skipped, or 2 for every rating to count."
        assert (told in tab.text("main"), told in server.progress(), "Thank" in tab.text("main")) == (True, True, False)
        assert serious_findings(tab.page) == []
        with pytest.raises(InputError, match="remain to be rated"):
            labels_used()
        assert (tab.press(["Enter"]), tab.text("#saved")) == (rows[4]["query"], "2 more to rate")
        assert (tab.press("s"), tab.press("3")) == (rows[9]["query"], rows[14]["query"])
        assert "for every rating to count. Rate 1 of" in server.progress()
        assert labels_used() < 33
        assert (tab.press("3"), "Thank you" in tab.text("main")) == (None, True)
        assert (labels_used(), server.progress()) == (34, "34 of 40 pairs rated.")


@pytest.mark.parametrize(
    ("answers", "columns", "told"),
    [
        ("s" * 10 + "3" * 30, "row,note", ""),
        ("s" * 10 + "3" * 5 + "-" * 25, "row,draw", ""),
        ("3" * 30 + "s" * 10, "row,draw", ""),
        ("s" * 10 + "3" * 30 + "-" * 60, "row,draw", "verdict. Rate 4 of the skipped."),
        ("ss" + "3" * 27 + "s", "row,draw", "verdict. Rate 1 of the skipped."),
        ("3" * 30 + "s" * 9 + "3", "row,draw", "for every rating to count. Rate 3 of"),
    ],
)
def test_skips_are_too_many_only_where_they_cost_an_audit_its_ratings(answers, columns, told):
    cells = {"s": ",yes", "-": ",", "3": "3,"}
    rows = [f"q{n},d,{cells[answer]},{3 * n + 1},x\n" for n, answer in enumerate(answers)]
    sheet = write("s.csv", f"query,docid,rating,skipped,{columns}\n" + "".join(reversed(rows)))
    with label(sheet, no_browser=True) as page:
        assert told in page.progress() if told else "skipped" not in page.progress()


def test_a_chunk_keeps_its_lines_and_shows_its_file(rating):
    chunks = {
        "src/<b>.py:120-180": "    @cache\n    def f():\n\treturn '<b>'",
        "docs/a.md:0-40": "- one\n  - two",
        "src/b.js:5-20": "    let x = 1",
        "node.js": "A book",
    }
    rows = [{"query": "how", "docid": doc, "text": text} for doc, text in chunks.items()]
    sheet = write("s.csv", sheet_csv(["query", "docid", "rating", "text"], rows))
    written, shown = [row["text"] for row in read_sheet(sheet)], []
    with rating(sheet) as (_, new_tab):
        tab = new_tab()
        assert serious_findings(tab.page) == []
        for _ in chunks:
            font = tab.page.evaluate("getComputedStyle(document.querySelector('#text')).fontFamily")
            shown.append((tab.text("#text"), tab.text("#source"), "monospace" in font))
            tab.press("2")
    sources = [
        "src/<b>.py, characters 120\u2013180",
        "docs/a.md, characters 0\u201340",
        "src/b.js, characters 5\u201320",
        "",
    ]
    assert shown == list(zip(chunks.values(), sources, [True, False, True, False], strict=True))
    assert [row["text"] for row in read_sheet(sheet)] == written


@pytest.mark.parametrize(("width", "height"), [(320, 568), (568, 320)])
def test_a_small_phone_shows_the_document_and_the_grades(rating, width, height):
    sheet = write("s.csv", f"query,docid,rating,title,text\n{'a long query ' * 40},a,,Hat,{'warm ' * 400}\n")
    with rating(sheet, viewport={"width": width, "height": height}) as (_, new_tab):
        page = new_tab().page
        document = page.locator("article").bounding_box()
        assert document["width"] * document["height"] > 0.33 * width * height
        assert document["y"] + document["height"] <= height
        for box in (button.bounding_box() for button in page.locator("footer button").all()):
            assert (box["x"] + box["width"] <= width, box["y"] + box["height"] <= height) == (True, True)
            assert box["height"] >= 32
        assert "It is exactly what is wanted" in page.inner_text("body")
        assert serious_findings(page) == []


def as_excel_reads(content):
    marks = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
    encoding = next((name for mark, name in marks.items() if content.startswith(mark)), "cp1252")
    separator = "\t" if encoding == "utf-16" else ","
    return [line.split(separator) for line in content.decode(encoding).splitlines()]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"])
def test_excel_shows_the_same_characters_after_a_save(rating, encoding):
    text = "query,docid,rating,title\r\ncafé crème,a,,Thé à 5 €\r\ndéjà vu,b,,Größe\r\n"
    before = ("\ufeff" + text.replace(",", "\t") if "16" in encoding else text).encode(encoding)
    with rating(write("s.csv", before)) as (_, new_tab):
        assert new_tab().press("32u") == "déjà vu"
    expected = as_excel_reads(before)
    expected[1][2] = "3"
    assert as_excel_reads(Path("s.csv").read_bytes()) == expected
