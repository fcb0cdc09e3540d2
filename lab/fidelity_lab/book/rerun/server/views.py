"""The server's pages: the book's own, its reruns, and those that say what is still to come."""

import posixpath
from pathlib import Path

from markupsafe import Markup

from fidelity.errors import UserError
from fidelity_lab.book.chapters import Chapter
from fidelity_lab.book.markup import macros
from fidelity_lab.book.rerun import pages
from fidelity_lab.book.rerun.frames import Frame
from fidelity_lab.book.rerun.inputs import changed_files, named_files
from fidelity_lab.book.rerun.kept import Rerun, edition_of
from fidelity_lab.book.rerun.server.actions import address_of, field_at_fault
from fidelity_lab.book.rerun.server.addresses import API, BOOK, LIST
from fidelity_lab.book.rerun.server.form import fields
from fidelity_lab.book.rerun.server.progress import WHOLE_BOOK, named, progress_of
from fidelity_lab.book.rerun.server.state import ServerState
from fidelity_lab.book.rerun.version import Version
from fidelity_lab.book.site.generated import NOT_YET
from fidelity_lab.book.site.notebooks import reader_notebook
from fidelity_lab.book.site.web_page import command

HTML = macros("server.html")
Answer = tuple[int, str | bytes]


def answer(state: ServerState, path: str, against: str, xsrf: str) -> Answer:
    """The status and the content for a path in the book. A page is text, and a file is bytes."""
    try:
        status, content = View(state, path).answer(against)
    except UserError as error:
        status, content = 500, HTML.bare("This page cannot be shown", HTML.problem(str(error)))
    if isinstance(content, str):
        before, end, after = content.rpartition("</body>")
        content = "".join([before, HTML.script(BOOK, API, xsrf) * bool(end), end, after])
    return status, content


class View:
    def __init__(self, state: ServerState, path: str) -> None:
        self.state, self.path, self.store = state, path, state.store
        self.building = state.building(look=path.endswith(".html"))
        self.first_page = self.building.book.pages[0]
        self.list_path = posixpath.join(posixpath.dirname(self.first_page), LIST)

    def answer(self, against: str) -> Answer:
        chapter, id = named(self.building.book, self.path)
        rerun = self.store.get(id) if id else None
        if chapter and id and not rerun:
            gone = HTML.gone(address_of(chapter), BOOK + self.list_path)
            return 404, self._in_frame(chapter.docname, "There is no such rerun", gone)
        if chapter and self.path.endswith(".ipynb"):
            return self._notebook(chapter, rerun)
        if chapter:
            return 200, self._rerun(chapter, rerun, against) if rerun else self._own(chapter)
        if self.path == self.list_path:
            listed = self._listed(self.store.all(), titled=True)
            return 200, self._in_frame(self.first_page, "Your reruns", HTML.all_reruns(listed))
        return self._other()

    def _own(self, chapter: Chapter) -> str:
        waiting, building = progress_of(self.state, self.path), self.building
        box = self._box(chapter)
        if page := _read(building.site, self.path):
            return str(Frame(page).set_box(box))
        own, frame = building.result(chapter), _read(building.frames, self.path)
        if own and frame:
            outputs = pages.cells(Version(own.values, own.outputs))
            return str(Frame(frame).fill(outputs).set_box(box))
        why = building.failure(chapter) or building.problem
        notice = HTML.not_ready(waiting, self.path) if waiting else HTML.problem(why)
        return self._in_frame(chapter.docname, chapter.title, notice + box * bool(frame))

    def _rerun(self, chapter: Chapter, rerun: Rerun, against: str) -> str:
        title, waiting = f"Rerun of {chapter.title}", progress_of(self.state, self.path)
        if rerun.id not in self.state.running:  # it may have ended since it was read
            rerun = self.store.get(rerun.id) or rerun
        if rerun.status != "finished":
            return self._in_frame(chapter.docname, title, self._box(chapter, rerun))
        if not (frame := _read(self.building.frames, f"{chapter.docname}.html")):
            why = HTML.problem(self.building.problem)
            return HTML.bare(title, HTML.not_ready(waiting, self.path) if waiting else why)
        now, baseline = self.store.version(rerun), self.store.baseline(rerun)
        other = self._compared_with(chapter, rerun, against, baseline)
        rivals = [x for x in self.store.all(chapter.name) if x.status == "finished" and x != rerun]
        links = address_of(chapter, rerun, ".ipynb"), address_of(chapter), BOOK + self.list_path
        tools = HTML.tools(rerun, rivals, against, bool(baseline), *links)
        if not other.version and not self.building.failure(chapter):
            own = f"{chapter.docname}.ipynb"
            tools = HTML.waiting(progress_of(self.state, own), own) + tools
        summary, cells = pages.summary(chapter, now, other, tools), pages.cells(now, other.version)
        edited = changed_files(rerun.inputs, named_files(rerun.changed))
        summary = Markup("").join(map(HTML.file_changed, edited)) + summary
        if rerun.cells != chapter.code_digest:
            body = summary + HTML.edited() + Markup("").join(cells)
            return self._in_frame(chapter.docname, title, body)
        page = Frame(frame).fill(cells).set_box(self._box(chapter, rerun)).put_under_title(summary)
        return str(page.set_parameters(chapter, now.values).set_title(f"{title}: {rerun.label}"))

    def _compared_with(
        self, chapter: Chapter, rerun: Rerun, against: str, baseline: Version | None
    ) -> pages.Other:
        rival = self.store.get(against)
        if rival and (rival.chapter, rival.status) == (chapter.name, "finished"):
            name, version = f"the rerun with {rival.label}", self.store.version(rival)
            note = _OTHER_CODE * (rival.edition != rerun.edition and rival.fresh == rerun.fresh)
            return pages.Other(name, rival.values, version, note, address_of(chapter, rival))
        note = "The rerun to compare with is gone. " * bool(against)
        if baseline:
            return pages.baseline(baseline)._replace(note=note)
        own = self.building.result(chapter)
        theirs = Version(own.values, own.outputs) if own else None
        if own:
            note += _OTHER_CODE * (rerun.edition != edition_of(chapter) and not rerun.fresh)
        elif self.building.failure(chapter):
            note += "The results are not compared, because the chapter fails at its own values."
        else:
            note += "The results will be compared once the chapter has run at its own values."
        return pages.Other(
            pages.OWN, chapter.parameters.defaults, theirs, note, address_of(chapter)
        )

    def _box(self, chapter: Chapter, rerun: Rerun | None = None) -> Markup:
        changed = rerun.changed if rerun else {}
        changed = {name: x for name, x in changed.items() if name in chapter.parameters.names}
        running = bool(rerun and rerun.id in self.state.running)
        return HTML.box(
            chapter=chapter.name,
            fields=fields(chapter, changed),
            command=command(chapter.name, changed),
            rerun=rerun,
            progress=progress_of(self.state, self.path) if running else None,
            at_fault=field_at_fault(rerun) if rerun else "",
            path=self.path,
            earlier=self._listed([x for x in self.store.all(chapter.name) if x != rerun]),
            everything=BOOK + self.list_path,
        )

    def _listed(self, reruns: list[Rerun], titled: bool = False) -> Markup:
        chapters = {chapter.name: chapter for chapter in self.building.book.chapters}
        rows = [
            {
                "rerun": each,
                "title": (chapter.title if chapter else each.chapter) if titled else "",
                "status": "running" if each.id in self.state.running else each.status,
                "page": chapter and address_of(chapter, each),
                "notebook": chapter and address_of(chapter, each, ".ipynb"),
            }
            for each in reruns
            for chapter in [chapters.get(each.chapter)]
        ]
        return HTML.reruns(rows) if rows else Markup()

    def _notebook(self, chapter: Chapter, rerun: Rerun | None) -> Answer:
        if rerun:
            kept = self.store.notebook(rerun)
            content = _read(kept.parent, kept.name)
        elif own := self.building.result(chapter):
            content = reader_notebook(own).encode()
        else:
            content = _read(self.building.site, self.path)
        return (200, content) if content else self._missing()

    def _other(self) -> Answer:
        building, is_page = self.building, self.path.endswith(".html")
        content = _read(building.site, self.path)
        content = _read(building.frames, self.path) if content is None else content
        waiting = progress_of(self.state, self.path) if is_page else None
        if content is None and is_page and not (building.site or building.frames):
            why = HTML.problem(building.problem)
            return 200, HTML.bare(
                "Fidelity", HTML.not_ready(waiting, self.path) if waiting else why
            )
        if content is None:
            return self._missing()
        if not is_page:
            return 200, content
        notices = Markup()
        if self.path == f"{self.first_page}.html" and (kept := len(self.store.all())):
            notices += HTML.to_reruns(kept, BOOK + self.list_path)
        if NOT_YET in (page := content.decode()):
            whole = progress_of(self.state, WHOLE_BOOK)
            notices += HTML.partly_ready(whole, WHOLE_BOOK, building.problem)
        return 200, str(Frame(content).put_under_title(notices)) if notices else page

    def _missing(self) -> Answer:
        return 404, HTML.bare("There is no such page", HTML.home(BOOK))

    def _in_frame(self, docname: str, title: str, body: Markup) -> str:
        for folder in (self.building.frames, self.building.site):
            if frame := _read(folder, f"{docname}.html"):
                return str(
                    Frame(frame).set_article(pages.HTML.article(title, body)).set_title(title)
                )
        return HTML.bare(title, body)


_OTHER_CODE = (
    "The book's code or its inputs were not the same for both, so the parameters may not be the "
    "only cause."
)


def _read(folder: Path | None, path: str) -> bytes | None:
    """A file inside the folder. Any other path is as good as missing."""
    try:
        file = folder and (folder / path).resolve()
        return (
            file.read_bytes() if folder and file and file.is_relative_to(folder.resolve()) else None
        )
    except (OSError, ValueError):
        return None
