"""The Python file that a reader fills in."""

import textwrap

from fidelity_lab.ports.catalogue import CAVEAT, FUNCTIONS

_HEAD = f"""\
Make each function call your own code, then run `fidelity check` on this file. Leave or delete the
ones that you lack. Rows of numbers come as NumPy arrays. To get tensors or lists, annotate the
first argument as `torch.Tensor` or `list`. {CAVEAT}"""


def python_template() -> str:
    def docstring(text: str, indent: str) -> str:
        return textwrap.indent(f'"""{textwrap.fill(text, 92)}\n"""', indent)

    functions = [
        f"def {x.signature}:\n{docstring(x.takes, '    ')}\n    raise NotImplementedError\n"
        for x in FUNCTIONS.values()
    ]
    return "\n\n".join([docstring(_HEAD, "") + "\n", *functions])
