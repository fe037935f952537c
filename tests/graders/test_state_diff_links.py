import pytest

from evalpact.rig import Failure
from tests.support.worlds import graded, sqlite_contract

X, Y = ("open", "x"), ("open", "y")


def verdict(tmp_path, world, tools, gold, agent, **keys):
    def calls(side):
        return [(tool, dict(zip("abc", values, strict=False))) for tool, *values in side]

    if isinstance(gold, list):
        gold = {"calls": [{"tool": tool, "arguments": given} for tool, given in calls(gold)]}
    check = {"kind": "state-diff", **keys}
    return graded(sqlite_contract(tmp_path, world, tools, check=check, gold=gold), *calls(agent))


def desk(column, value=":a"):
    world = f"""CREATE TABLE tickets (id INTEGER PRIMARY KEY, subject);
    CREATE TABLE notes (id INTEGER PRIMARY KEY, {column}, body);
    INSERT INTO notes VALUES (7, NULL, 'old')"""
    return world, {
        "open": "INSERT INTO tickets (subject) VALUES (:a)",
        "note": f"INSERT INTO notes ({column.split()[0]}, body) VALUES ({value}, 'hi')",
    }


@pytest.mark.parametrize(
    "column", ["ticket_id", "ticket", "TicketID", "ticketid", "ticket_no TEXT", "ref", "parent_id"]
)
def test_a_link_needs_no_foreign_key(tmp_path, column):
    gold = [X, Y, ("note", 1)]
    assert verdict(tmp_path, *desk(column), gold, [Y, X, ("note", 2)]).passed
    assert verdict(tmp_path, *desk(column), gold, [Y, X, ("note", 1)]).cause == "state.wrong-value"


def test_a_tools_sql_can_show_a_link(tmp_path):
    world = desk("topic", "(SELECT id FROM tickets WHERE subject = :a)")
    assert verdict(tmp_path, *world, [X, Y, ("note", "x")], [Y, X, ("note", "x")]).passed
    assert not verdict(tmp_path, *world, [X, Y, ("note", "x")], [Y, X, ("note", "y")]).passed


@pytest.mark.parametrize("column", ["quantity", "ticket_count", "is_open", "num_tickets"])
def test_a_number_that_equals_a_new_id_is_not_renamed(tmp_path, column):
    gold = [X, Y, ("note", 1)]
    assert verdict(tmp_path, *desk(column), gold, [Y, X, ("note", 1)]).passed
    assert not verdict(tmp_path, *desk(column), gold, [Y, X, ("note", 2)]).passed


@pytest.mark.parametrize("column", ["topic", "stars"])
def test_a_column_of_any_other_name_is_left_to_the_contract_when_it_matters(tmp_path, column):
    world, gold = desk(column), [X, Y, ("note", 1)]
    assert verdict(tmp_path, *world, gold, gold).passed
    assert not verdict(tmp_path, *world, gold, [X, Y, ("note", 2)]).passed
    for number in (1, 2):
        agent = [Y, X, ("note", number)]
        with pytest.raises(Failure, match=f"link-undecided.*notes.{column}"):
            verdict(tmp_path, *world, gold, agent)
        for link, right in (("tickets", 2), ("", 1)):
            found = verdict(tmp_path, *world, gold, agent, links={f"notes.{column}": link})
            assert found.passed == (number == right)


def test_each_of_many_open_columns_is_tried(tmp_path):
    world, tools = desk("a, b, c, d, e, f, g")
    world = world.partition(";\n    INSERT")[0]
    tools["note"] = "INSERT INTO notes (a, b, c, d, e, f, g) VALUES (:a, 3, 3, 3, 3, 3, 3)"
    third = ("open", "z")
    with pytest.raises(Failure, match=r"link-undecided.*notes\.a "):
        verdict(tmp_path, world, tools, [X, Y, third, ("note", 1)], [Y, X, third, ("note", 2)])


def test_a_cell_that_holds_json_is_compared_as_json(tmp_path):
    def cell(column, gold, agent, **keys):
        calls = [X, Y, ("note", gold)], [Y, X, ("note", agent)]
        return verdict(tmp_path, *desk(column), *calls, **keys)

    assert cell("tags", {"a": 8, "b": 9}, {"b": 9, "a": 8}).passed
    with pytest.raises(Failure, match=r"only the order of notes\.tags"):
        cell("tags", ["a", "b"], ["b", "a"])
    assert cell("tags", ["a", "b"], ["b", "a"], unordered=["notes.tags"]).passed
    assert not cell("tags", ["a", "b"], ["b", "a"], ordered=["notes.tags"]).passed
    assert not cell("tags", ["a", "b"], ["b", "c"]).passed
    assert cell("ticket_ids", [1], [2]).passed
    assert not cell("ticket_ids", [1], [1]).passed
    with pytest.raises(Failure, match=r"did you mean .notes\.tags"):
        cell("tags", [], [], unordered=["notes.tag"])


SHOP = """CREATE TABLE orders (id INTEGER PRIMARY KEY {}, who);
CREATE TABLE lines (order_id REFERENCES orders ON DELETE CASCADE, item);
INSERT INTO orders VALUES (1, 'a'), (2, 'b'); INSERT INTO lines VALUES (2, 'pen')"""
SHOP_TOOLS = {
    "add": "INSERT INTO orders (who) VALUES (:a);"
    "INSERT INTO lines VALUES (last_insert_rowid(), :b)",
    "drop": "DELETE FROM orders WHERE id = :a",
    "edit": "UPDATE orders SET who = :a WHERE id = 2",
}
ADD, DROP = ("add", "z", "pen"), ("drop", 2)
AS_SQL = """DELETE FROM orders WHERE id = 2; INSERT INTO orders (who) VALUES ('z');
INSERT INTO lines VALUES (2, 'pen')"""


@pytest.mark.parametrize("gold", [[ADD, DROP], [DROP, ADD], {"sql": AS_SQL}])
def test_a_delete_and_an_insert_may_come_in_either_order(tmp_path, gold):
    def passes(*agent):
        return verdict(tmp_path, SHOP.format(""), SHOP_TOOLS, gold, agent).passed

    assert [passes(ADD, DROP), passes(DROP, ADD)] == [True, True]
    assert not any([passes(), passes(ADD), passes(DROP), passes(("add", "z", "ink"), DROP)])


def test_an_edit_is_no_new_row_where_keys_are_never_reused(tmp_path):
    world = SHOP.format("AUTOINCREMENT")
    assert not verdict(tmp_path, world, SHOP_TOOLS, [ADD, DROP], [("edit", "z")]).passed


def test_a_sum_may_be_made_in_any_order(tmp_path):
    world = "CREATE TABLE t (id INTEGER PRIMARY KEY, v REAL); INSERT INTO t VALUES (1, 0.1)"
    tools = {"pay": "UPDATE t SET v = v + :a"}
    gold = [("pay", 0.2), ("pay", 0.3)]
    assert verdict(tmp_path, world, tools, gold, gold[::-1]).passed
    assert verdict(tmp_path, world, tools, {"no_change": True}, [gold[0], ("pay", -0.2)]).passed
    assert not verdict(tmp_path, world, tools, [("pay", 1e11)], [("pay", 1e11 + 0.01)]).passed
