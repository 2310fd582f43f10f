"""The walkthrough as it stands, held to a "yes" that its own trial bears out."""

import shutil

from benchmarks.runs import SCRATCH
from tests.pages import follow_the_walkthrough


def main() -> None:
    shutil.rmtree(folder := SCRATCH / "walkthrough", ignore_errors=True)
    folder.mkdir(parents=True)
    trained, _, listed, tried = follow_the_walkthrough(folder)
    print(trained, listed, tried, sep="\n")
    assert "Is this policy better than the one that made the logs? Yes." in trained
    assert "Did the policy beat the control? Yes." in tried and "The two disagree" not in tried


if __name__ == "__main__":
    main()
