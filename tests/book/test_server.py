"""`fidelity serve`, started as a reader starts it and used through a real browser."""

import contextlib
import os
import re
import signal
from pathlib import Path

import nbformat
import psutil
import pytest
from playwright.sync_api import expect

from fidelity_lab.book import page as book_page
from fidelity_lab.book.page import output
from small_book import Server, SmallBook
from support import has_ended, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("server")]
expect.set_options(timeout=180_000)  # which only stops a hang
CHAPTER = "chapters/sums.html"
# A label that starts with "wait" holds the kernel, and a child of it, until that file exists.
HOLD = """\
import builtins, time
from pathlib import Path
builtins.uses = getattr(builtins, "uses", 0) + 1
print(f"This kernel has been used {builtins.uses} time.")
if label.startswith("wait"):
    from fidelity_lab.runs.mode import tell_queue
    if label == "wait-curves":
        from fidelity_lab.runs import run_variants
        run_variants({x: {"algorithm": x} for x in ("oracle", "random")}, 1, copies=2)
    tell_queue(estimate="Training 3 runs: about a minute.", in_all=False)
    tell_queue(runs=[2, 3])
    Path(os.environ["EXECUTIONS"]).with_name(f"{label}.pid").write_text(str(os.getpid()))
    while not os.path.exists(os.environ["EXECUTIONS"] + label):
        time.sleep(0.05)
if label.endswith(".txt"):
    if not os.path.exists(label):
        from fidelity.errors import UserError
        raise UserError(f"There is no {label}.")
    print("It says", Path(label).read_text())
page.say("""


class HeldServer(Server):
    def __init__(self, folder):
        (book := SmallBook(folder / "book")).edit("page.say(", HOLD)
        book.edit("page.subplots()", "page.subplots(height=seeds)")
        super().__init__(book)

    def held_kernel(self, label):
        note = self.folder / f"{label}.pid"
        pid = int(wait_until(lambda: note.exists() and note.read_text()))
        note.unlink()
        return pid

    def release(self, label):
        Path(f"{self.book.log}{label}").touch()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    started = HeldServer(tmp_path_factory.mktemp("served"))
    yield started
    started.stop()


@pytest.fixture
def tab(server, browser):
    """The chapter with its form open. A script's error or an outside request fails the test."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 900}), []
    context.set_default_timeout(180_000)
    outside = re.compile(rf"^http(?!{re.escape(server.origin[4:])}/)")
    context.route(outside, lambda route: (faults.append(route.request.url), route.abort()))
    page = context.new_page()
    page.on("pageerror", lambda error: "/lab" in page.url or faults.append(str(error)))
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(server.entry)
    open_form(page, server)
    yield page
    context.close()
    assert faults == []


def open_form(page, server):
    page.goto(f"{server.origin}/fidelity/{CHAPTER}")
    expect(page.get_by_text("Label plain, tail")).to_be_visible()
    page.get_by_text("Rerun this chapter").click()


def submit(page, **values):
    for name, value in values.items():
        page.get_by_label(name, exact=True).fill(value)
    page.get_by_role("button", name="Rerun", exact=True).click()


def rerun(page, **values):
    submit(page, **values)
    expect(page.locator("#what-changed")).to_be_visible()
    return page.url


def expect_in_view_with_the_focus(part):
    expect(part).to_be_focused()
    expect(part).to_be_in_viewport()


def test_the_form_is_folded_and_has_a_labelled_field_of_each_type(server, tab):
    tab.reload()
    expect(tab.get_by_label("seeds", exact=True)).to_be_hidden()
    tab.get_by_text("Rerun this chapter").click()
    seeds = tab.get_by_role("spinbutton", name="seeds")
    assert [seeds.get_attribute(x) for x in ("min", "max", "value")] == ["1", "9", "3"]
    expect(seeds).to_have_accessible_description(re.compile("How many; n = 2 is usual"))
    tab.get_by_role("checkbox", name="loud").uncheck()
    tab.get_by_role("combobox", name="kind").select_option("b")
    tab.get_by_role("textbox", name="label").fill("it's")
    expect(tab.locator("[data-part=command]")).to_have_text(
        """fidelity run sums -p label 'it'"'"'s' -p loud false -p kind b"""
    )


def test_bad_values_are_refused_beside_their_fields_and_nothing_runs(server, tab):
    before = server.book.executions
    submit(tab, seeds="10", numbers="[1, x]")
    expect(tab.locator("#parameter-seeds-problem")).to_contain_text("9")
    expect(tab.locator("#parameter-numbers-problem")).to_contain_text("a whole number")
    expect(tab.locator("#parameter-seeds")).to_be_focused()
    assert tab.locator("#parameter-label-problem").inner_text() == ""
    assert server.book.executions == before and "~" not in tab.url


def test_a_rerun_by_keyboard_on_a_phone_opens_with_what_changed(server, tab):
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.reload()
    tab.get_by_text("Rerun this chapter").focus()
    tab.keyboard.press("Enter")
    tab.keyboard.press("Tab")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390
    tab.keyboard.type("7\n")
    changed = tab.locator("#what-changed")
    expect(changed.get_by_role("row").nth(1)).to_have_text(re.compile(r"seeds\s*3\s*7"))
    expect(changed).to_contain_text(re.compile(r"holds → fails.*There are 3.*There are 7", re.S))
    expect(tab.get_by_text("This kernel has been used 1 time.").first).to_be_visible()
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390
    flip = tab.locator(".fidelity-flip")
    flip.get_by_label("Now").focus()
    tab.keyboard.press("ArrowLeft")
    expect(flip.locator(".fidelity-before img")).to_be_visible()
    expect(flip.locator(".fidelity-now img")).to_be_hidden()


def test_a_mistake_its_correction_and_an_edited_file(server, tab):
    tab.set_viewport_size({"width": 390, "height": 400})
    (notes := server.book.root / "notes.txt").write_text("one")
    submit(tab, label="notse.txt")
    expect(tab.locator("#parameter-label-problem")).to_have_text("There is no notse.txt.")
    expect_in_view_with_the_focus(tab.locator("#parameter-label"))
    first = rerun(tab, label="notes.txt")
    expect_in_view_with_the_focus(tab.locator("#what-changed"))
    expect(tab.locator(".cell_output").get_by_text("It says one")).to_be_visible()
    expect(tab.get_by_text("The same as before.")).to_be_visible()

    notes.write_text("two")
    tab.reload()
    expect(tab.get_by_text("notes.txt has changed since this rerun")).to_be_visible()
    tab.get_by_text("Rerun this chapter").click()
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Download the notebook").click()
    assert "It says one" not in download.value.path().read_text()
    submit(tab)
    expect(tab.locator(".cell_output").get_by_text("It says two")).to_be_visible()
    tab.get_by_label("Compare with").select_option(re.search(r"sums~\w+", first)[0])
    tab.get_by_role("button", name="Compare").click()
    expect(tab.locator("#what-changed")).to_contain_text(
        re.compile(r"notes.txt changed between the two.*says one.*says two", re.S)
    )


def test_back_gives_the_original_and_forward_the_rerun(server, tab):
    rerun(tab, numbers="[5]")
    tab.get_by_text("Show the parameters").click()
    expect(tab.get_by_text("numbers = [5]")).to_be_visible()
    tab.get_by_role("link", name="A sentence").click()
    expect(tab.locator(".cell_output").get_by_text("numbers [5]")).to_be_in_viewport()
    tab.evaluate("history.go(-2)")
    expect(tab.locator("#what-changed")).to_have_count(0)
    expect(tab.get_by_text("numbers [1], loud")).to_be_visible()
    tab.evaluate("history.forward()")
    expect(tab.locator("#what-changed")).to_be_visible()
    tab.goto(server.entry)
    expect(tab.get_by_role("link", name=re.compile(r"Your reruns \(\d+\)"))).to_be_visible()


@pytest.mark.parametrize(("kind", "name"), [("notebook", "sums.ipynb"), ("script", "sums.py")])
def test_a_download_has_the_values_that_are_typed(server, tab, kind, name):
    tab.get_by_label("seeds", exact=True).fill("8")
    with tab.expect_download() as download:
        tab.get_by_role("button", name=f"Download the {kind}").click()
    assert download.value.suggested_filename == name
    assert "seeds = 8" in download.value.path().read_text()


def test_a_value_is_data_and_never_code_or_markup(server, tab):
    text = "\"); open('made', 'w') # <img src=x onerror=missing()> {{ 6 * 7 }} **b**"
    rerun(tab, label=text)
    expect(tab.locator("#what-changed").get_by_role("cell", name="<img")).to_contain_text(text[3:])
    expect(tab.locator(".cell_output").get_by_text(f"Label {text}, tail")).to_be_visible()
    tab.get_by_role("link", name="All reruns").click()
    expect(tab.get_by_role("link", name="<img").first).to_be_visible()
    assert not (server.book.root / "made").exists() and tab.locator("img[src=x]").count() == 0


def test_a_rerun_that_trains_shows_its_curves_while_it_runs(server, tab):
    submit(tab, label="wait-curves")
    server.held_kernel("wait-curves")
    expect(tab.locator(".fidelity-curves polyline")).to_have_count(2)
    expect(tab.locator(".fidelity-curves").get_by_text("algorithm=oracle")).to_be_visible()
    server.release("wait-curves")
    expect(tab.locator("#what-changed")).to_be_visible()


def test_a_reload_and_a_second_tab_follow_the_same_rerun(server, tab):
    before = len(server.book.executions)
    submit(tab, label="wait-tabs")
    server.held_kernel("wait-tabs")
    expect(tab.get_by_text("Training 3 runs: about a minute.")).to_be_visible()
    tab.reload()
    expect(tab.get_by_text("Run 2 of 3, after")).to_be_visible()
    other = tab.context.new_page()
    open_form(other, server)
    submit(other, label="wait-tabs")
    expect(other).to_have_url(tab.url)
    server.release("wait-tabs")
    for each in (tab, other):
        expect(each.locator(".cell_output").get_by_text("Label wait-tabs, tail")).to_be_visible()
    assert len(server.book.executions) == before + 1


@pytest.mark.parametrize(("ending", "said"), [("cancel", "stopped"), ("death", "kernel")])
def test_a_cancelled_or_dead_kernel_is_gone_and_the_values_are_not(server, tab, ending, said):
    label = f"wait-{ending}"
    submit(tab, label=label, seeds="4")
    kernel = server.held_kernel(label)
    if ending == "cancel":
        tab.get_by_role("button", name="Cancel").click()
    else:
        os.kill(kernel, signal.SIGKILL)
    expect(tab.locator("[data-part=problem]")).to_contain_text(said)
    wait_until(lambda: has_ended(kernel))
    server.release(label)
    rerun(tab)
    expect(tab.locator(".cell_output").get_by_text(f"Label {label}, tail")).to_be_visible()
    expect(tab.locator("#what-changed")).to_contain_text("There are 4")


def test_jupyterlab_opens_the_chapter_with_the_forms_values(server, tab):
    tab.get_by_label("seeds", exact=True).fill("6")
    tab.get_by_role("button", name="Open in JupyterLab").click()
    expect(tab.locator(".jp-Notebook").get_by_text("First prose.").last).to_be_visible()
    (path,) = server.book.root.glob("*.ipynb")
    assert tab.url.startswith(f"{server.origin}/lab") and path.name in tab.url
    assert any("seeds = 6" in cell.source for cell in nbformat.read(path, 4).cells)


def test_an_untrusted_notebook_shows_one_picture_and_no_dead_slider(server, tab, monkeypatch):
    shown = []
    monkeypatch.setattr(output, "display", lambda bundle, **_: shown.append(bundle))
    monkeypatch.setattr(output, "in_notebook", lambda: True)
    book_page.explore(
        lambda _: book_page.subplots()[0], [1, 2, 3], "n", "s", "Seen.", "A.", start=1
    )
    outputs = [nbformat.v4.new_output("display_data", *shown)]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1", outputs=outputs)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    (server.book.root / "_runs").mkdir(exist_ok=True)
    nbformat.write(notebook, server.book.root / "_runs" / "untrusted.ipynb")
    tab.goto(f"{server.origin}/lab/tree/_runs/untrusted.ipynb")
    expect(tab.locator("figcaption", has_text="Seen.")).to_be_visible()
    expect(tab.locator(".jp-OutputArea img:visible")).to_have_attribute("alt", "A. n: 2.")
    assert tab.locator(".jp-OutputArea input:visible").count() == 0


def test_it_answers_only_the_holder_of_its_token_on_this_computer(server):
    listening = psutil.Process(server.process.pid).net_connections()
    assert {each.laddr.ip for each in listening if each.status == "LISTEN"} == {"127.0.0.1"}
    body = {"chapter": "sums", "values": {"seeds": "2"}}
    assert server.ask("/fidelity-api/check", body) == (200, '{"problems": {}}')
    assert server.ask("/fidelity-api/check", body, token=False)[0] == 403
    assert server.ask("/fidelity-api/check", body, Host="elsewhere.example")[0] == 403
    assert "Sums" not in server.ask(f"/fidelity/{CHAPTER}", token=False)[1]
    assert server.ask(f"/fidelity/{'..%2F' * 20}{server.book.chapter}")[0] == 404


def test_reruns_survive_a_restart_and_can_be_compared_downloaded_and_removed(server, tab):
    first = rerun(tab, seeds="1")
    open_form(tab, server)
    second = rerun(tab, seeds="2")
    open_form(tab, server)
    submit(tab, label="wait-restart")
    kernel = server.held_kernel("wait-restart")
    family = server.stop(signal.SIGKILL)
    assert kernel in family
    wait_until(lambda: all(map(has_ended, family)))

    server.start(server.port)
    tab.goto(second)
    assert "/login" in tab.url  # the token is a new one
    tab.goto(server.entry)
    tab.goto(second)
    tab.get_by_label("Compare with").select_option(re.search(r"sums~\w+", first)[0])
    tab.get_by_role("button", name="Compare").click()
    expect(tab.locator("#what-changed")).to_contain_text(re.compile(r"are 1.*are 2", re.S))
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Download this notebook").click()
    assert "There are 2." in download.value.path().read_text()
    tab.get_by_role("link", name="All reruns").click()
    expect(tab.get_by_role("listitem").filter(has_text="wait-restart")).to_contain_text("unfini")
    tab.get_by_role("button", name="Remove Sums: seeds=1", exact=True).click()
    expect(tab.get_by_role("link", name="Sums: seeds=1", exact=True)).to_have_count(0)
    assert [tab.goto(address).status for address in (first, second)] == [404, 200]


def test_a_page_that_is_not_ready_says_so_while_the_rest_can_be_read(server, tab):
    server.book.edit('label: str = "plain"', 'label: str = "wait-build"')
    with contextlib.ExitStack() as undo:
        undo.callback(server.book.edit, '"wait-build"', '"plain"')
        tab.reload()
        expect(tab.get_by_text("This page is not ready yet")).to_be_visible()
        other = tab.context.new_page()
        other.goto(f"{server.origin}/fidelity/book/ledger.html")
        expect(other.get_by_text("The results on this page are not ready yet")).to_be_visible()
        server.release("wait-build")
        expect(tab.get_by_text("Label wait-build, tail")).to_be_visible()
        other.get_by_role("button", name="They are ready").click()
        expect(other.get_by_text("Seeds are few.")).to_be_visible()


def test_a_second_server_is_told_of_the_first(server, fidelity, monkeypatch):
    monkeypatch.chdir(server.book.root)
    monkeypatch.setenv("FIDELITY_CACHE", str(server.folder / "cache"))
    result = fidelity("serve", "--port", 0)
    assert result.returncode == 2 and "Another `fidelity serve` is running" in result.stderr


def test_a_port_that_is_taken_is_refused(server, book, fidelity):
    result = fidelity("serve", "--port", server.port)
    assert result.returncode == 2 and "Choose another with --port" in result.stderr
