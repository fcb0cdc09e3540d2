"""Run a chapter's cells up to one claim and print its verdict.

`verdict_of.py CHAPTER CLAIM CODE`, where CODE is the key of the library whose supervised start
serves: no removal touches what the teacher does.
"""

import json
import os
import sys
from pathlib import Path

from fidelity.inputs import read_yaml
from fidelity_lab.book import page
from fidelity_lab.book.chapters import Book, has_tag

root = Path(__file__).parents[2]
chapter = Book(root).chapter(sys.argv[1])


def claim(id, statement, holds, evidence, expected="holds"):
    if id == sys.argv[2]:
        verdict = "holds" if holds else "fails"
        print(f"\n{evidence}\n{'expected' if verdict == expected else 'unexpected'}")
        sys.exit()


if any("supervised_start" in x.source or "gather(" in x.source for x in chapter.code_cells):
    from fidelity_lab.runs import starts

    starts.training_code = lambda: json.loads(sys.argv[3])
os.environ["FIDELITY_JOBS"] = "1"  # so that runs are made here, from that start
page.claim = claim
page.figure = page.explore = lambda *args, **options: None
small = read_yaml(root / "editions" / "quick.yaml") | {"offline": True}
small |= {"seeds": 1, "steps_per_configuration": 12}
names = {"__name__": "__main__"}
for cell in chapter.code_cells:
    # Without its asserts: a worked case would otherwise stop the chapter before the claim.
    exec(compile(cell.source, chapter.name, "exec", optimize=1), names)
    if has_tag(cell, "parameters"):
        names |= chapter.parameters.check({k: v for k, v in small.items() if k in names})
