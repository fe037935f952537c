import pytest

from evalpact.errors import InputError
from tests.support.sandboxes import graded, workspace_contract


@pytest.mark.parametrize(
    ("keys", "text", "cause"),
    [
        ({"required": ["{{id}}.*"]}, "echo x > t.md", None),
        ({"required": ["t.md"]}, "touch t.md", "files.missing-change"),
        ({"required": ["t.md"]}, "ln -s nowhere t.md", "files.missing-change"),
        ({"required": ["notes.txt"]}, "touch notes.txt", "files.missing-change"),
        ({"required": ["*.XLSX"]}, "echo a,b > t.XLSX", "files.unreadable"),
        ({"forbidden": ["*.txt"]}, "rm notes.txt", "files.forbidden-change"),
        ({"forbidden": ["*.txt"]}, "cat notes.txt > copy", None),
        ({"allowed": ["src"], "required": ["a"]}, "mkdir src; echo x | tee a src/b", None),
        ({"allowed": ["src"]}, "echo x > conftest.py", "files.forbidden-change"),
        ({"allowed": []}, "echo x > a", "files.forbidden-change"),
    ],
)
def test_changes_are_held_to_the_patterns(tmp_path, keys, text, cause):
    path = workspace_contract(tmp_path, grader={"checks": [{"kind": "files", **keys}]})
    assert graded(path, text).cause == cause


def test_a_variable_that_a_task_lacks_is_named(tmp_path):
    checks = [{"kind": "files", "required": ["{{data.book}}"]}]
    with pytest.raises(InputError, match=r"\{\{data.book\}\}, which task t lacks"):
        graded(workspace_contract(tmp_path, grader={"checks": checks}))


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("src\\a.py", "names no path"),
        ("../notes.txt", "names no path"),
        (".git/config", "is ignored"),
        ("start/notes.txt", "starts with the folder"),
    ],
)
def test_a_pattern_that_could_never_match_is_refused(tmp_path, pattern, words):
    checks = [{"kind": "files", "forbidden": [pattern]}]
    with pytest.raises(InputError, match=words):
        graded(workspace_contract(tmp_path, grader={"checks": checks}))
