import re

import pytest

from tests.support import PLANTED, perfspe
from tests.views.browser import chromium, find_chromium
from tests.views.scene import DATA, FIRST, PEER, SECOND, TRUTH, Scene
from tests.writer import KERNEL_START

HOSTILE = "\"'><img src=x onerror=alert(1)></script>{{7*7}}"


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright")
    if not find_chromium():
        pytest.skip("chromium is not on PATH")
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a page. When the test ends, it must have fetched nothing and complained of nothing."""
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))

    def open_page(path):
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


@pytest.fixture(scope="module")
def demo_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("html") / "demo.html"
    perfspe("report", PLANTED, "--html", path)
    return path


def page_of(scene, *options):
    scene.run("report", "--html", scene.directory / "page.html", *options)
    return scene.directory / "page.html"


def column(table, title):
    index = table.locator("th").all_text_contents().index(title)
    return table.locator(f"tbody td:nth-child({index + 1})").all_text_contents()


def test_the_page_refers_to_nothing_outside(demo_page):
    text = demo_page.read_text()
    assert {link[0] for link in re.findall(r'(?:href|src)="([^"]*)"', text) if link != "data:,"} == {"#"}
    assert not re.search(r"https?:|url\(|@import", text)


def test_the_planted_problems_lead_their_tables(visit, demo_page):
    page, chase = visit(demo_page), TRUTH["pointer_chase"]

    def first(chapter, title):
        return column(page.locator(f"#{chapter} table").first, title)[0]

    assert first("hotspots", "Latency") == f"{chase['lat_total'] - chase['issue_lat_total']:,}"
    assert first("memory", "Loads") == f"{chase['sources']['dram']:,}"
    assert first("sharing", "Cache line") == TRUTH["false_sharing"]["line"]
    assert first("branches", "Line") == TRUTH["unpredictable_branch"]["srcline"]
    assert chase["source"] in page.locator("#code table").first.inner_text()
    assert f"{TRUTH['totals']['samples']:,}" in page.inner_text("#health")
    assert page.locator(".histogram").count() == len(TRUTH["totals"]["sources"])
    cells = page.locator(".heat rect title").all_text_contents()
    assert sum(int(cell.split()[0]) for cell in cells) == TRUTH["totals"]["events"]["l1d-access"]


def test_tables_sort_by_value_with_absent_values_last(visit, scene):
    for index, latency in enumerate([900, None, 10_000, 20]):
        scene.load(pc=FIRST + 4 * index, addr=KERNEL_START + 64 * index, lat=latency)
    page = visit(page_of(scene))
    table = page.locator("#hotspots table").first
    for expected in (["10,000", "900", "20", "-"], ["20", "900", "10,000", "-"]):
        table.get_by_role("button", name="p50").click()
        assert column(table, "p50") == expected
    lines = page.locator("article", has_text="Cache lines").first.locator("table")
    lines.get_by_role("button", name="Cache line").click()
    assert column(lines, "Cache line") == [hex(KERNEL_START + 64 * index) for index in range(4)]


def test_the_heat_map_places_accesses_by_time_and_address(visit, scene):
    scene.load(addr=DATA + (1 << 20), time=1000).load(addr=DATA, time=5000).load(addr=DATA, time=9000)
    bands = visit(page_of(scene)).locator(".heat svg").all()
    slices = [[int(cell.get_attribute("x")) for cell in band.locator("rect").all()] for band in bands]
    assert slices == [[39, 79], [0]]


def test_the_heat_map_shows_own_latency(scene):
    assert "<title>1 sampled, 30 cycles</title>" in page_of(scene.load(lat=100, issue_lat=70)).read_text()


def test_hostile_names_stay_text(visit, tmp_path):
    scene = Scene(tmp_path, names=(HOSTILE, "second"), comm="<b id=x>", hostname=HOSTILE)
    scene.capture.mmap2(100, DATA, 0x1000, f"/{HOSTILE}", prot="rw-")
    scene.load(source=PEER).store(101, DATA + 8).add(op="indirect", target=SECOND)
    page = visit(page_of(scene))
    for chapter in ("health", "hotspots", "memory", "sharing", "branches", "code"):
        assert HOSTILE in page.text_content(f"#{chapter}")
    assert "<b id=x>" in page.text_content("#sharing")
    assert (page.locator("img, #x").count(), page.locator("script").count()) == (0, 1)


def test_losses_filters_and_missing_views_are_explained(scene):
    scene.capture.lost(7)
    text = page_of(scene.add(op="other", lat=3)).read_text()
    assert all(advice in text for advice in ("lost 7 records", "branch_filter=1", "load_filter=1"))
    assert "<b>Only</b> --tid 100: 1 record" in page_of(scene, "--tid", "100").read_text()
