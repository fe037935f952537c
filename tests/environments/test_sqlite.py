import asyncio
import json

import pytest

from evalpact.errors import InputError
from evalpact.rig import Failure
from evalpact.rig.reference import reference_work
from tests.support.worlds import played, sqlite_contract, with_rig, work_of

WORLD = """
CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT UNIQUE, n CHECK (n IS NULL OR n != 13));
CREATE TABLE child (t REFERENCES t ON DELETE CASCADE, v);
INSERT INTO t VALUES (1, 'one', 1), (2, 'two', 2);
INSERT INTO child VALUES (1, 'x');
"""
MANY = """
WITH RECURSIVE k (n) AS (SELECT 100 UNION ALL SELECT n + 1 FROM k WHERE n < 2500)
INSERT INTO t SELECT n, 'row ' || n, n FROM k;
INSERT INTO child SELECT id, id FROM t WHERE id >= 100;
"""
COUNT_TO = "WITH RECURSIVE k (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM k WHERE n < :a) "


def run(tmp_path, sql, *arguments, script=WORLD, **rest):
    path = sqlite_contract(tmp_path, script, {"go": sql}, **rest)
    return played(path, *[("go", each) for each in arguments or [{}]])


def result(*arguments, **rest):
    return json.loads(run(*arguments, **rest).calls[-1].result)


def test_arguments_are_values_and_an_omitted_one_is_null(tmp_path):
    given = {"a": "'; DROP TABLE t; --", "b": [1, "é"]}
    assert result(tmp_path, "SELECT :a a, :b b, :c c", given) == [
        {"a": "'; DROP TABLE t; --", "b": '[1, "é"]', "c": None}
    ]


def test_a_result_keeps_blobs_and_columns_of_one_name(tmp_path):
    assert result(tmp_path, "SELECT 1 id, 2 id, x'00ff' b") == [{"id": 1, "id:2": 2, "b": "00ff"}]


@pytest.mark.parametrize(
    ("sql", "text", "wrote"),
    [
        ("SELECT * FROM t WHERE 0", "[]", False),
        ("UPDATE t SET n = 5 WHERE 0", '{"rows_changed":0}', False),
        ("DELETE FROM t WHERE id = 1", '{"rows_changed":1}', True),
        ("WITH x AS (SELECT 1) UPDATE t SET n = 5", '{"rows_changed":2}', True),
        (
            "UPDATE t SET name = ';' WHERE id = 1; /* ; */ SELECT max(id) m FROM t; -- ;",
            '[{"m":2}]',
            True,
        ),
    ],
)
def test_a_call_says_what_it_did(tmp_path, sql, text, wrote):
    (call,) = run(tmp_path, sql).calls
    assert (call.result, call.wrote) == (text, wrote)


@pytest.mark.parametrize(
    ("sql", "argument", "message"),
    [
        ("UPDATE t SET n = :a", 13, "CHECK constraint failed"),
        ("UPDATE OR ROLLBACK t SET name = :a", "same", "UNIQUE constraint failed"),
        ("UPDATE OR FAIL t SET name = :a", "same", "UNIQUE constraint failed"),
        ("INSERT INTO child VALUES (:a, 1)", 99, "FOREIGN KEY constraint failed"),
        ("SELECT json(:a)", "{", "malformed JSON"),
        ("SELECT :a", 2**63, "too large"),
    ],
)
def test_an_error_goes_back_to_the_model_and_undoes_the_whole_call(
    tmp_path, sql, argument, message
):
    tools = {"first": "UPDATE t SET n = 7 WHERE id = 2", "go": f"UPDATE child SET v = 'y'; {sql}"}
    work = played(sqlite_contract(tmp_path, WORLD, tools), "first", ("go", {"a": argument}))
    assert (work.calls[1].status, work.calls[1].wrote) == ("error", False)
    assert message in work.calls[1].result
    assert list(work.observed.state) == ["t"]
    assert work.observed.state["t"]["added"] == [{"id": 2, "name": "two", "n": 7}]


@pytest.mark.parametrize("script", [WORLD, WORLD + MANY], ids=["scanned", "logged"])
@pytest.mark.parametrize(
    ("sql", "counts"),
    [
        ("UPDATE t SET n = 9 WHERE id = 1; UPDATE t SET n = 1 WHERE id = 1", {}),
        ("UPDATE t SET n = 1.0 WHERE id = 1", {}),
        ("UPDATE t SET n = '1' WHERE id = 1", {"t": (1, 1)}),
        ("UPDATE t SET id = 7 WHERE id = 2", {"t": (1, 1)}),
        ("DELETE FROM t WHERE id = 1", {"t": (1, 0), "child": (1, 0)}),
        ("REPLACE INTO t VALUES (2, 'deux', 2)", {"t": (1, 1)}),
        ("REPLACE INTO t VALUES (3, 'one', 3)", {"t": (1, 1), "child": (1, 0)}),
        ("UPDATE OR REPLACE t SET name = 'two' WHERE id = 1", {"t": (2, 1)}),
    ],
)
def test_the_state_is_the_rows_that_differ(tmp_path, script, sql, counts):
    state = run(tmp_path, sql, script=script).observed.state
    assert {name: (len(c["removed"]), len(c["added"])) for name, c in state.items()} == counts


def test_odd_names_and_values_reach_the_state(tmp_path):
    script = """
    CREATE TABLE "a ""{b}" (rowid, "select" TEXT COLLATE NOCASE, k, PRIMARY KEY (k)) WITHOUT ROWID;
    INSERT INTO "a ""{b}" VALUES (1, 'abc', 1);
    CREATE TABLE log (rowid, v);
    CREATE VIRTUAL TABLE search USING fts5 (body);
    CREATE TRIGGER audit AFTER UPDATE ON "a ""{b}" BEGIN
      INSERT INTO log VALUES (x'01', 9e999); INSERT INTO search VALUES ('hello');
    END;"""
    state = run(
        tmp_path, """UPDATE "a ""{b}" SET "select" = 'ABC' """, script=script
    ).observed.state
    assert {name: change["added"] for name, change in state.items()} == {
        'a "{b}': [{"rowid": 1, "select": "ABC", "k": 1}],
        "log": [{"rowid": {"blob": "01"}, "v": {"real": "inf"}}],
        "search": [{"body": "hello"}],
    }


def test_each_trial_has_its_own_copy_with_the_tasks_setup(tmp_path):
    tools = {"go": "UPDATE t SET n = n + 1 WHERE id = 3 RETURNING n"}
    path = sqlite_contract(tmp_path, WORLD, tools, setup="INSERT INTO t VALUES (3, 'three', 30)")
    works = with_rig(path, lambda *both: asyncio.gather(*(work_of(*both, ["go"]) for _ in "ab")))
    assert works[0] == works[1]
    assert works[0].observed.state["t"]["removed"] == [{"id": 3, "name": "three", "n": 30}]


def test_the_clock_is_now_for_every_date_function(tmp_path):
    script = "CREATE TABLE t (at DEFAULT CURRENT_TIMESTAMP); INSERT INTO t DEFAULT VALUES"
    sql = """SELECT at, date(), date('NOW', '+1 day'), strftime('%H'), current_date,
        unixepoch() % 60, date('2020-01-31', '+1 day'), date(NULL) FROM t"""
    (row,) = result(tmp_path, sql, script=script, keys={"clock": "2031-02-28T23:30:05-01:00"})
    assert list(row.values()) == [
        *("2031-03-01 00:30:05", "2031-03-01", "2031-03-02", "00", "2031-03-01"),
        *(5, "2020-02-01", None),
    ]


def test_random_values_repeat_between_runs_and_not_within_one(tmp_path):
    script = (
        "CREATE TABLE t (id PRIMARY KEY DEFAULT (hex(randomblob(8)))); INSERT INTO t DEFAULT VALUES"
    )
    sql = "INSERT INTO t DEFAULT VALUES; SELECT id, random() FROM t"
    first, again = (result(tmp_path, sql, {}, {}, script=script) for _ in "ab")
    assert first == again
    assert len({value for row in first for value in row.values()}) == 6


def test_a_slow_call_runs_once_and_leaves_the_loop_free(tmp_path):
    sql = f"UPDATE t SET n = n + 1 WHERE id = 1; {COUNT_TO} SELECT count(*) c FROM k"

    async def act(rig, task):
        turns, call = 0, asyncio.create_task(work_of(rig, task, [("go", {"a": 500_000})]))
        while not call.done():
            turns += 1
            await asyncio.sleep(0)
        return turns, call.result()

    turns, work = with_rig(sqlite_contract(tmp_path, WORLD, {"go": sql}), act)
    assert turns > 5
    assert work.calls[0].result == '[{"c":500000}]'
    assert work.observed.state["t"]["added"] == [{"id": 1, "name": "one", "n": 2}]


def test_cancelling_a_trial_stops_its_query(tmp_path):
    tools = {"go": COUNT_TO + "SELECT count(*) FROM k"}
    path = sqlite_contract(tmp_path, WORLD, tools, keys={"call_timeout_s": 9999})
    with pytest.raises(TimeoutError):
        with_rig(path, lambda *both: asyncio.wait_for(work_of(*both, [("go", {"a": 2**60})]), 0.05))


@pytest.mark.parametrize(
    ("sql", "seconds", "code"),
    [
        (COUNT_TO + "SELECT count(*) FROM k", 0.05, "limit.time"),
        (COUNT_TO + "SELECT n, zeroblob(500) FROM k", 60, "limit.output"),
        ("SELECT zeroblob(:a)", 60, "limit.output"),
        ("SELECT randomblob(:a)", 60, "limit.output"),
        (COUNT_TO + "INSERT INTO child SELECT 1, zeroblob(1000000) FROM k", 60, "limit.disk"),
    ],
)
def test_a_runaway_query_fails_the_trial(tmp_path, sql, seconds, code):
    with pytest.raises(Failure) as raised:
        run(tmp_path, sql, {"a": 2**40}, keys={"call_timeout_s": seconds})
    assert raised.value.code == code


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT nmae FROM t", "no such column: nmae"),
        ("SELECT 1; SELEC 2", "SELEC"),
        ("SELECT :order_id", ":order_id is not among its parameters"),
        ("SELECT ?", "tool go"),
        ("-- nothing", "no statement"),
        ("/* x */ attach :a AS other", "ATTACH"),
        ("VACUUM INTO :a", "VACUUM"),
        ("DROP TABLE t", "DROP"),
        ("COMMIT", "COMMIT"),
    ],
)
def test_broken_tool_sql_is_found_at_the_start(tmp_path, sql, message):
    with pytest.raises(InputError, match=message.replace("?", ".")):
        with_rig(
            sqlite_contract(tmp_path, WORLD, {"go": sql}), lambda rig, _: rig.environment.tools()
        )


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("ATTACH '{file}' AS other; CREATE TABLE other.x (v)", "reaches outside"),
        ("ATTACH '' || '{file}' AS other; CREATE TABLE other.x (v)", "reaches outside"),
        ("VACUUM INTO '{file}'", "reaches outside"),
        ("BEGIN; DELETE FROM t", "no COMMIT"),
        ("INSERT INTO nowhere VALUES (1)", "no such table: nowhere"),
    ],
)
def test_a_bad_script_is_refused_and_writes_no_file(tmp_path, tail, message):
    file = tmp_path / "other.db"
    with pytest.raises(InputError, match=message):
        run(tmp_path, "SELECT 1", script=WORLD + tail.format(file=file))
    with pytest.raises(Failure, match=rf"environment\.setup-failed.*{message}"):
        run(tmp_path, "SELECT 1", setup=tail.format(file=file))
    assert not file.exists()


def test_a_script_may_have_a_bom_and_crlf(tmp_path):
    script = "\ufeff" + WORLD.replace("\n", "\r\n") + "VACUUM;"
    assert result(tmp_path, "SELECT count(*) c FROM t", script=script) == [{"c": 2}]


@pytest.mark.parametrize("sql", ["UPDATE t SET m = 1", "UPDATE t SET n = 13", "ATTACH 'x' AS x"])
def test_broken_gold_sql_makes_the_task_unsound(tmp_path, sql):
    path = sqlite_contract(tmp_path, WORLD, {"go": "SELECT 1"}, gold={"sql": sql})
    with pytest.raises(Failure, match=r"grader\.unsound-task: gold\.sql"):
        with_rig(path, lambda rig, t: reference_work(rig.environment, t, rig.contract.gold[t.id]))
