"""Which chapters are the book's own, unedited. Only they are known to read nothing unnamed.

After changing a chapter's code for a release, list it again with `make shipped`.
"""

import json
from pathlib import Path

from fidelity_lab.book.chapters import Book, Chapter
from fidelity_lab.places import packaged_root

LIST = Path(__file__).with_suffix(".json")


def is_shipped(chapter: Chapter) -> bool:
    return bool(json.loads(LIST.read_bytes()).get(chapter.name) == chapter.code_digest)


if __name__ == "__main__":
    listed = {chapter.name: chapter.code_digest for chapter in Book(packaged_root()).chapters}
    LIST.write_bytes((json.dumps(listed, indent=2, sort_keys=True) + "\n").encode())
