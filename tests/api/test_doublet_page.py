"""The page of `detect`, in a real browser."""

import re

import anndata
import numpy as np
import pytest
from scipy import sparse

from cellarena import detect_doublets
from cellarena.doublets.task import example

HOSTILE = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def report(tmp_path_factory, capture):
    """Four captures: a usual one, one with far too many doublets, one with near-empty barcodes, and a tiny one."""
    data = anndata.AnnData(capture.counts)
    data.obs["type"] = np.array(["B", "T", "NK", "Mono", HOSTILE])[capture.cell_type]
    total = capture.counts.toarray().sum(axis=0, dtype=float)
    faint = anndata.AnnData(
        sparse.csr_matrix(np.random.default_rng(0).multinomial(80, total / total.sum(), 60))
    )
    parts = {
        "usual": data[:300].copy(),
        "crowded": data.copy(),
        HOSTILE: anndata.concat([data[300:500], faint], join="outer", index_unique="_"),
        "tiny": data[:10].copy(),
    }
    path = tmp_path_factory.mktemp("page") / "page.html"
    rates = {"usual": 0.1, HOSTILE: 0.1}
    return path, detect_doublets(parts, ["sieve", "cxds"], expected_rate=rates, label_key="type", report=path)


def test_the_page_opens_with_verdicts_and_fits_a_phone(report, chromium):
    from playwright.sync_api import sync_playwright

    path, found = report
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page(offline=True)
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.as_uri())

        assert page.locator(".lead").inner_text().startswith("Check 3 of the 4 captures.")
        crowded, faint, tiny = page.locator(".alarm").all_inner_texts()
        assert crowded.startswith("crowded: check.")
        assert "Far more doublets than expected" in crowded
        assert (faint.startswith(HOSTILE), "Many near-empty barcodes: 23%" in faint) == (True, True)
        assert tiny.startswith("tiny: not scored. It has 10 cells")
        calls = found["predicted_doublet"][found["capture"] == "usual"].sum()
        assert page.locator(".fine").inner_text().startswith(f"usual: looks usual. {calls} of 300 cells")
        assert page.locator(".fine").bounding_box()["y"] < page.locator("figure").first.bounding_box()["y"]
        assert (page.locator("img").count(), page.title()) == (0, "Doublets in 4 inputs")

        shown = page.locator("figure", has_text="Capture crowded").text_content()
        assert all(own in shown for own in ("Counts by call", "Genes by call", "Map by call", "Map by score"))
        commonest = found["doublet_origin"].value_counts().index[0]
        assert commonest[:20] in page.locator("figure", has_text="Parent types").text_content()
        page.get_by_text("Agreement", exact=True).click()
        assert page.get_by_role("row").filter(has_text="cxds").filter(has_text="sieve").first.is_visible()
        assert page.get_by_text("Jaccard is the share").is_visible()

        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        for width in (1400, 375):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert errors == []


def test_a_rate_that_the_counts_moved_is_not_put_down_to_the_expected_one(tmp_path):
    detect_doublets(example().counts, report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "the expected rate decided the calls in part" in page
    assert re.search(r"lean on the expected 0\.3%\. What they do show moved it to [2-5]\.\d%", page)
