import json
import re
from pathlib import Path

import pytest

from reverie.runtime.installation import install_command, origin

GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc123", "requested_revision": "main"}}
METADATA = """Name: reverie
Version: 1
Requires-Dist: numpy>=2
Requires-Dist: ray<3,>=2; extra == 'ray'
Requires-Dist: fastapi>=1; extra == 'serve'
Requires-Dist: uvicorn<1,>=0.30; extra == 'serve'
"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    def install(record):
        (folder := tmp_path / "reverie-1.dist-info").mkdir()
        (folder / "METADATA").write_text(METADATA)
        if record:
            (folder / "direct_url.json").write_text(json.dumps(record))
        monkeypatch.syspath_prepend(tmp_path)

    return install


@pytest.mark.parametrize(
    ("record", "address"),
    [
        (GIT | {"url": "https://example.com/r.git"}, "git+https://example.com/r.git@abc123"),
        (GIT | {"url": "https://me:s@cret@example.com:8/r"}, "git+https://example.com:8/r@abc123"),
        (GIT | {"url": "https://token@example.com/r"}, "git+https://example.com/r@abc123"),
        (
            GIT | {"url": "ssh://git:secret@example.com/r", "subdirectory": "lib"},
            "git+ssh://git@example.com/r@abc123#subdirectory=lib",
        ),
        ({"url": "https://example.com/r.whl?signature=secret"}, "https://example.com/r.whl"),
    ],
)
def test_an_extra_comes_from_the_url_of_this_copy_without_its_credentials(
    installed, record, address
):
    installed(record)
    assert install_command("serve") == f'pip install "reverie[serve] @ {address}"'
    assert origin().path is None


@pytest.mark.parametrize("editable", [True, False])
def test_an_extra_comes_from_the_clone_and_an_editable_one_stays_so(installed, tmp_path, editable):
    (clone := tmp_path / "my clone").mkdir()
    installed({"url": clone.as_uri(), "dir_info": {"editable": editable}})
    wanted = f'--editable "{clone}[ray]"' if editable else f'"reverie[ray] @ {clone.as_uri()}"'
    assert install_command("ray") == f"pip install {wanted}"
    assert origin().path == clone


@pytest.mark.parametrize("record", [None, {"url": "file:///deleted/reverie.whl"}])
def test_with_no_source_to_go_back_to_the_extras_own_packages_are_named(installed, record):
    installed(record)
    assert install_command("serve") == 'pip install "fastapi>=1" "uvicorn<1,>=0.30"'


def test_nothing_advises_installing_reverie_by_its_name_alone():
    root = Path(__file__).parents[2]
    patterns = ("README.md", "docs/*.md", "reverie/**/*.py", "reverie/**/*.md", "stages/*.py")
    by_name = re.compile(r"""pip install ["']?reverie(\[[^]]*\])?["'`\n]""")
    files = [file for pattern in patterns for file in root.glob(pattern)]
    assert [file.name for file in files if by_name.search(file.read_text())] == []
