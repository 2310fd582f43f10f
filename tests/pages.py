"""The commands and code that a page of the docs shows, run as they stand."""

import re
import shlex

from tests.stages.workspace import ROOT, Workspace

# These would run the tests again, or reach the network. Tests of their own cover them.
LEFT_OUT = re.compile(r"^(make test|pip install).*$", re.MULTILINE)


def blocks(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def follow(page, workspace, part=slice(None), prelude="", sooner=("", "")):
    """Returns what each block printed. Python that starts with a file's name is saved as that.

    `sooner` is a command, and what stands in for it to make the run short.
    """
    printed = []
    for language, code in blocks(page)[part]:
        code = code.replace(*sooner)
        if named := re.match(r"# (\S+\.py)\n", code):
            (workspace.folder / named[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            printed.append(workspace.shell(f"python -c {shlex.quote(prelude + code)}"))
        else:
            printed.append(workspace.shell(f"bash -ec {shlex.quote(LEFT_OUT.sub('', code))}"))
    return printed


def follow_the_walkthrough(folder, sooner=("", "")):
    """Returns what was printed in the workspace that it makes."""
    follow("docs/walkthrough.md", Workspace(folder), slice(2))
    return follow("docs/walkthrough.md", Workspace(folder / "club"), slice(2, None), sooner=sooner)
