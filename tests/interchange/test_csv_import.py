import pytest

from tests.support.commands import call, lines

CLEAN = "task_id,trial,reward\nalpha,0,1\nalpha,1,0.25\nbéta,0,0\nbéta,1,1\n"
READ = [("alpha", 0, 1.0), ("alpha", 1, 0.25), ("béta", 0, 0.0), ("béta", 1, 1.0)]


@pytest.fixture
def read(tmp_path):
    """Import a table, and return its records. With a status, return what was said instead."""

    def read(table, *options, status=0):
        path, out = tmp_path / "results.csv", tmp_path / "bundle"
        path.write_bytes(table if isinstance(table, bytes) else table.encode())
        result = call("import", "csv", path, "--out", out, *options, status=status)
        if status == 2:
            assert not out.exists()
            return result.stderr
        read.said = result.stdout
        return lines(out / "trials.jsonl")

    return read


def brief(records):
    return [(record["task"], record["trial"], record["score"]) for record in records]


@pytest.mark.parametrize(
    "table",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("é", "e\u0301", 1),
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("a,1,", "a,1E+00,"),
        "Results of Monday\n\n" + CLEAN.replace("\nb", "\n,,\n\nb") + ",,\n",
        CLEAN.replace("task_id,trial,reward", "Task ID,TRIAL,Reward").replace(",", " , "),
        "task_id,trial,reward\nalpha,0.0,100%\nalpha,1.0,25 %\nbéta,0,FALSE\nbéta,1,Pass\n",
        "task_id,trial,reward\nalpha,0,1.0E+00\nalpha,1,.25\nbéta,0,-0.0\nbéta,1,+1\n",
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(read, table):
    assert brief(read(table)) == READ


def test_a_partial_reward_is_in_the_score_and_is_no_pass(read):
    records = read(CLEAN)
    assert [record["outcome"] for record in records] == ["passed", "failed", "failed", "passed"]
    assert "score 0.56" in read.said
    assert "1 trial had a reward between 0 and 1" in read.said


def test_names_that_look_alike_are_kept_apart_and_that_is_said(read):
    records = read("task_id,reward,Tags\nmean,1,air\nb,0,AIR\nB,1,\n")
    assert [record["tags"] for record in records] == [["air"], ["AIR"], []]
    assert 'task ids look alike and are kept apart: "b", "B"' in read.said
    assert 'tags look alike and are kept apart: "air", "AIR"' in read.said


def test_ids_that_a_table_turned_into_decimals_are_pointed_out(read):
    assert brief(read("task_id,reward\n7.0,1\n")) == [("7.0", 0, 1.0)]
    assert '"7.0" are text' in read.said


def test_columns_are_mapped_and_joined(read):
    table = 'suite,case,ok,usd,skills\nair,1,yes,0.5,"a, b"\nrail,1,no,1250.25,\n'
    pairs = ("task_id=suite", "task_id=case", "reward=OK", "cost=usd", "tags=skills", "tags=suite")
    first, second = read(table, *(f"--column={pair}" for pair in pairs))
    assert brief([first, second]) == [("air/1", 0, 1.0), ("rail/1", 0, 0.0)]
    assert (first["tags"], second["tags"]) == (["a", "b", "air"], ["rail"])
    assert (second["usage"]["cost"], second["usage"]["input_tokens"]) == (1250.25, None)


def test_values_of_one_column_are_alternatives_and_columns_must_all_hold(read):
    table = "m,d,task_id,reward\nx,a,1,1\nx,b,2,0\nx,c,3,1\ny,a,1,junk\n"
    records = read(table, "--where", "m=x", "--where", "d=a", "--where", "d=b")
    assert brief(records) == [("1", 0, 1.0), ("2", 0, 0.0)]
    assert "Only the 2 of 4 rows" in read.said


@pytest.mark.parametrize(
    ("rows", "numbers"),
    [
        ("a,1,1\na,2,1\nb,2,0", [0, 1, 1]),
        ("a,42,1\na,7,1\nb,7,0\nb,42,0", [1, 0, 0, 1]),
        ("a,10,1\nb,11,1\na,12,0\nb,13,0", [0, 0, 1, 1]),
    ],
)
def test_trials_are_renumbered_from_zero_and_that_is_said(read, rows, numbers):
    assert [record["trial"] for record in read(f"task_id,trial,reward\n{rows}\n")] == numbers
    assert "renumbered" in read.said


def test_every_bad_row_is_named_and_nothing_is_written(read):
    rows = "a,0,1\na,0,1\nb,0,\nc,0,1.5\nd,0,-1\ne,0,nan\n,0,1\nf,x,1\ng,0,1,9\n"
    said = read(f"task_id,trial,reward\n{rows}", status=2)
    assert "8 rows that cannot be imported" in said
    for problem in (
        'line 3: task "a", trial 0 is also on line 2',
        "line 4: the reward is empty",
        'line 5: the reward "1.5" is not from 0 to 1',
        'line 6: the reward "-1"',
        "line 7: the reward is empty",
        "line 8: the task's id is empty",
        'line 9: the trial "x"',
        "line 10: the row has 4 cells",
    ):
        assert problem in said


@pytest.mark.parametrize(("meaning", "score"), [("failed", 0.0), ("unscored", None)])
def test_an_empty_reward_means_what_the_user_says(read, meaning, score):
    records = read("task_id,reward\na,1\nb,\n", "--empty", meaning)
    assert (records[1]["outcome"], records[1]["score"]) == (meaning, score)
    assert f"1 empty reward counted as {meaning}, on line 3" in read.said


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("system,task_id,reward\nx,1,1\ny,1,0\n", [], "--where (on system)"),
        ("task_id,score\na,1\n", [], "--column FIELD=COLUMN"),
        (CLEAN, ["--column", "rewrd=x"], 'did you mean "reward"'),
        (CLEAN, ["--column", "reward=trial", "--column", "reward=reward"], "names reward twice"),
        (CLEAN, ["--column", "reward"], "FIELD=COLUMN"),
        (CLEAN, ["--where", "task_id=alpah"], 'did you mean "alpha"'),
        (CLEAN, ["--where", "trail=0"], 'did you mean "trial"'),
        (CLEAN, ["--where", "task_id=alpha", "--where", "reward=0"], "no row to import"),
        ("task_id,trial,Trial,reward\na,0,1,1\n", [], "two columns are named"),
        ('task_id,reward,c\na,1,"1,250"\n', ["--column", "cost=c"], "thousands separator"),
        ("task_id,reward\na,1\nb,0\nAverage,0.5\n", [], 'line 4: "Average" looks like'),
        ("task_id,trial,reward\na,1.000,1\n", [], "not a whole number"),
        ("task_id,trial,reward\n", [], "no row to import"),
        ("", [], "is empty"),
        (CLEAN.encode("cp1252"), [], "UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_fix(read, table, options, message):
    assert message in read(table, *options, status=2)


def test_a_bundle_is_never_overwritten(read, tmp_path):
    records = read(CLEAN)
    call("import", "csv", tmp_path / "results.csv", "--out", tmp_path / "bundle", status=2)
    assert lines(tmp_path / "bundle" / "trials.jsonl") == records
