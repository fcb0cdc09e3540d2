"""A small book with all that is awkward: on a phone, in search, in the ledger and as downloads."""

import os
import re
import subprocess
import sys
from urllib.parse import quote

import pytest
from bs4 import BeautifulSoup

import support
from fidelity_lab.book.site.search import prose_of
from phones import BROWSERS, FAULTS, measure
from small_book import SmallBook
from typesetting import compile_tables

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("awkward")]
CHAPTER = r"""
# %% [markdown]
# # Sums
#
# Forgetting grows with $\gamma_t$, and forgetting is what a constructor cannot mend.
#
# $$a = 1 + 2 + 3 + 4 + 5 + 6 + 7 + 8 + 9 + 10 + 11 + 12 + 13 + 14 + 15 + 16 + 17$$
#
# $$b = 1 + 2 + 3 + 4 + 5 + 6 + 7 + 8 + 9 + 10 + 11 + 12 + 13 + 14 + 15 + 16 + 17$$ (long)
#
# $$c = 1 + 2 + 3 + 4 + 5 + 6 + 7 + 8 + 9 + 10$$ (fits-without-its-number)
#
# | Name | Other name | Meaning |
# |---|---|---|
# | `a_name_that_cannot_be_broken` | `nor_can_this_one` | Several simple words which would stack |

# %% tags=["parameters"]
seeds: int = 3  # How many.

# %%
print("Seeds:", seeds)

# %% tags=["hide-input"]
import pandas as pd

from fidelity_lab.book import page

marks = "γ λ ε ρ₀ ≤ ≥ ± × − † ∞ → ▁a Ġa ␣ ↵ … “a” – 5% a_b"
row = {"Name": "a" * 25, "Other": "b" * 25, "Meaning": "Several simple words which would stack"}
page.table(pd.DataFrame([row]), "crowded", "Crowded.")
page.table(pd.DataFrame([{"Marks": marks, "Prose": "Many words. " * 20}]), "marks", marks)
page.explore(lambda _: page.subplots(width=9)[0], [1, 2], "n", "wide", "Wide.", "Empty axes.")
page.claim("few", "Seeds are few.", holds=True, evidence="There are 3.")
how = "Each is in per cent, over 3 seeds trained for this page."
page.finding("share", "It is small.", numbers={"Clipped": "0.5"}, method=how)
effect = {
    **{"measure": "the mean reward", "mean": 0.25, "low": 0.2, "high": 0.3, "margin": 0.01},
    **{"verdict": "beyond the margin", "identical": False, "corrected": True, "by_seed": []},
    **{"task": "ticket_world", "schedule": "short", "steps_per_configuration": 9},
    **{"seeds": 8, "starts": 8, "recorded": True},
}
frame = pd.DataFrame([{"delay": delay} | effect for delay in range(3)])
page.effects(frame, "gae-{delay}", "At {delay}, GAE", "What GAE does, by delay.")
page.effects(frame[:1], ["alone"], "GAE", "What GAE does.")
"""
GLOSSARY = """# Glossary

```{glossary}
forgetting
  What is lost. See {doc}`../chapters/sums`.
```
"""


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    book = SmallBook(folder / "book")
    book.chapter.write_text(CHAPTER)
    (book.root / "book" / "glossary.md").write_text(GLOSSARY)
    (book.root / "book" / "other.md").write_text("# What about forgetting\n\nNothing.\n")
    with (book.root / "_toc.yml").open("a") as toc:
        toc.write("  - file: book/glossary\n  - file: book/other\n")
    done = support.fidelity("build", cwd=book.root, FIDELITY_CACHE=str(folder / "cache"))
    assert done.returncode == 0, done.stderr
    return book.html


def parsed(path):
    return BeautifulSoup(path.read_text(), "html.parser")


@pytest.fixture(params=BROWSERS)
def seen(request, html):
    return measure(request, [html / "chapters" / "sums.html"])[0]


def test_on_a_phone_what_is_too_wide_scrolls_from_its_start_and_stays_where_it_is_put(seen):
    assert [x[:9] for x in seen["wide_equations"]] == ["a = 1 + 2", "equation-"]
    assert seen["sliders_that_scroll"] == ["sums/wide-0.svg"]
    assert {fault: seen[fault] for fault in FAULTS if seen[fault]} == {}


@pytest.fixture
def tab(browser):
    with browser.new_page() as page:
        yield page


def search(tab, html, words):
    tab.goto(f"{(html / 'search.html').as_uri()}?q={quote(words)}")
    tab.get_by_text(re.compile("Search finished|did not match")).wait_for()
    return tab.locator("ul.search > li > a").all_inner_texts()


def test_quotation_marks_and_questions_keep_the_ranking(tab, html):
    plain = search(tab, html, "forgetting")
    assert plain[0] == "Sums"
    assert "Forgetting grows with γ_t, and" in tab.locator(".context").first.inner_text()
    for words in ('"forgetting"', "“Forgetting”", "'forgetting'", "What is forgetting?"):
        assert search(tab, html, words) == plain, words


def test_a_word_that_javascript_uses_is_found_like_any_other(tab, html):
    assert search(tab, html, "constructor") == ["Sums"]
    assert search(tab, html, "__proto__") == []


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("<p>One.</p><p>T<em>w</em>o</p><table><tr><td>a</td><td>b</td></tr>", "One. Two a b"),
        ('a<div class="math">\\[x\\]</div>b', "a b"),
        (r'<span class="math">\(\pi_{\text{old}} \le 2\,\varepsilon\)</span>', "π_old ≤ 2 ϵ"),
        (r'<span class="math">\(\frac{1}{n} \cdot r_{t+1}\)</span>', "1/n · r_(t+1)"),
    ],
)
def test_an_excerpt_keeps_words_apart_and_has_no_tex(body, text):
    assert prose_of(f"<section>{body}</section>") == text


def test_the_ledger_has_contents_and_one_folded_entry_for_each_result(html):
    ledger = parsed(html / "book" / "ledger.html").article
    assert [" ".join(x.text.split()) for x in ledger.select("details:not([open]) summary")] == [
        "Holds. Seeds are few.",
        "It is small.",
        "What GAE does, by delay. On ticket_world: 3 beyond the margin.",
        "What GAE does. On ticket_world: +0.250 [+0.200, +0.300]: beyond the margin, "
        "corrected for many comparisons.",
    ]
    assert "3 seeds trained for its chapter" in ledger.text
    links = ledger.select(".fidelity-contents a")
    assert [ledger.select_one(x["href"]).text for x in links] == ["Sums", "Sums"]
    chapter = parsed(html / "chapters" / "sums.html")
    assert all(chapter.find(id=x["href"].split("#")[1]) for x in ledger.select("details a"))


def test_a_slider_has_a_pdf_at_every_position(html):
    links = parsed(html / "chapters" / "sums.html").select(".fidelity-frame a[href$='.pdf']")
    assert [(html / "chapters" / x["href"]).read_bytes()[:4] for x in links] == [b"%PDF"] * 2


@pytest.mark.parametrize(
    ("id", "units", "seeds"),
    [("share", "in per cent", "3 seeds"), ("gae-0", "a change in the mean reward", "8 seeds")],
)
def test_a_findings_latex_keeps_its_units_and_seeds(html, id, units, seeds):
    latex = (html / "chapters" / "sums" / f"finding-{id}.tex").read_text()
    assert units in latex and seeds in latex


def test_symbols_and_prose_are_set_by_pdflatex_within_the_page(html, tmp_path):
    tables = [x for x in html.rglob("*.tex") if x.stem != "crowded"]
    assert len(tables) == 4
    assert "Overfull" not in compile_tables(tables, tmp_path)


def assert_offers_its_script(tab, page, script, said):
    tab.goto(page.as_uri())
    tab.get_by_text("Rerun this chapter").click()
    link = tab.get_by_text("download the script")
    assert os.path.samefile(page.parent / link.get_attribute("href"), script)
    with tab.expect_download() as download:
        link.click()
    assert download.value.suggested_filename == "sums.py"
    assert download.value.path().read_bytes() == script.read_bytes()
    assert subprocess.run([sys.executable, script], capture_output=True, text=True).stdout == said


def test_the_site_offers_the_script(tab, html):
    page = html / "chapters" / "sums.html"
    assert_offers_its_script(tab, page, page.with_suffix(".py"), "Seeds: 3\n")


def test_a_rerun_offers_the_script_with_its_values_and_spares_an_edited_one(tab, book):
    book.use_cell("print(seeds)", "seeds: int = 3")
    assert "sums.py" in support.fidelity("run", "sums", "-p", "seeds", "7").stdout
    script = book.root / "_runs" / "sums.py"
    assert_offers_its_script(tab, book.root / "_runs" / "sums" / "index.html", script, "7\n")
    script.write_text("# mine")
    support.refused(support.fidelity("run", "sums"), "has been edited since")
