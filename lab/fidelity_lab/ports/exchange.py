"""What a reader is handed: a file to fill in, or the probes as JSON for code in any language."""

import json
import textwrap
from pathlib import Path
from typing import Any

from fidelity.errors import UserError, unknown_name
from fidelity_lab.ports.calling import read_bytes
from fidelity_lab.ports.subject import Answer, Subject
from fidelity_lab.ports.subjects import CAVEAT, SUBJECTS
from fidelity_lab.ports.verdicts import Failure, Verdict, as_answer, judge
from fidelity_lab.store.digests import digest

_HEAD = f"""\
Make each function call your own code, then run `fidelity check` on this file. Leave or delete the
ones that you lack. Rows of numbers come as NumPy arrays. To get tensors or lists, annotate the
first argument as `torch.Tensor` or `list`. {CAVEAT}"""


def template() -> str:
    def docstring(text: str, indent: str) -> str:
        return textwrap.indent(f'"""{textwrap.fill(text, 92)}\n"""', indent)

    functions = [
        f"def {x.signature}:\n{docstring(x.takes, '    ')}\n    raise NotImplementedError\n"
        for x in SUBJECTS.values()
    ]
    return "\n\n".join([docstring(_HEAD, "") + "\n", *functions])


def probes_as_json() -> str:
    """Under each function's name, its `id` and its `inputs`, with `answers` left to fill in."""
    listed = {
        name: {"about": x.takes, "id": _id(x), "inputs": x.probes, "answers": []}
        for name, x in SUBJECTS.items()
    }
    return json.dumps(listed) + "\n"


def check_answers(path: Path) -> list[Verdict]:
    try:
        given = json.loads(read_bytes(path))
    except UserError:
        raise
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON: {error}.") from None
    advice = "Start from the file that `fidelity check probes.json --probes` writes."
    if not isinstance(given, dict):
        raise UserError(f"{path} does not map each function's name to its answers. {advice}")
    verdicts = []
    for name, entry in given.items():
        if name not in SUBJECTS:
            raise unknown_name("function", name, SUBJECTS)
        subject = SUBJECTS[name]
        if not isinstance(entry, dict) or not isinstance(entry.get("answers"), list):
            raise UserError(f"{path}: {name} has no list of answers. {advice}")
        if entry.get("id") != _id(subject):
            raise UserError(f"{path}: the id of {name} is not that of today's probes. {advice}")
        if (count := len(entry["answers"])) not in (0, len(subject.probes)):
            raise UserError(
                f"{path}: {name} has {count} answers for {len(subject.probes)} inputs. "
                "Give one for each, in order, since fewer could hide a difference."
            )
        if count:
            verdicts.append(_judged(subject, entry["answers"]))
    if not verdicts:
        raise UserError(f"{path} has no answers. Put one in `answers` for each of the `inputs`.")
    return verdicts


def _judged(subject: Subject, given: list[Any]) -> Verdict:
    answers: list[Answer] = []
    try:
        for index, each in enumerate(given):
            if isinstance(each, dict) and "error" in each:
                raise Failure(f"raised an error: {str(each['error'])[:300]}")
            answers.append(as_answer(subject, index, each))
    except Failure as failure:
        return judge(subject, answers, failure)
    return judge(subject, answers)


def _id(subject: Subject) -> str:
    return digest(subject.probes)[:10]
