"""Each task is solved through the paged tools alone, and must match the gold's SQL."""

import sqlite3
from collections import Counter
from contextlib import closing
from datetime import date

import pytest

from evalpact import load
from tests.support.agents import agent
from tests.support.commands import ROOT, call, call_json, lines
from tests.support.servers import scripted_route

CONTRACT = ROOT / "contracts/wholesale/contract.toml"


def pages(tool, **arguments):
    rows = []
    while len(rows) % 20 == 0:
        if not (page := (yield tool, arguments | {"page": len(rows) // 20 + 1})):
            break
        rows += page
    return rows


def find(table, name):
    return next(
        row["id"] for row in (yield from pages(f"find_{table}", text=name)) if row["name"] == name
    )


def orders(name, status=None):
    customer = yield from find("customers", name)
    return (
        yield from pages(
            "list_orders", customer_id=customer, **({"status": status} if status else {})
        )
    )


def set_status(rows, status, key="id"):
    return "set_order_status", {"order_ids": [row[key] for row in rows], "status": status}


def credit(order, cents):
    return "issue_credit", {"order_id": order, "amount_cents": cents, "reason": "As asked."}


def days(earlier, later):
    return (date.fromisoformat(later) - date.fromisoformat(earlier)).days


def draft(name, items):
    (order,) = yield "create_order", {"customer_id": (yield from find("customers", name))}
    for product, quantity in items:
        yield "add_line", {"order_id": order["id"], "product_id": product, "quantity": quantity}


def hold_all_pending():
    yield set_status((yield from orders("Alder Bakery", "pending")), "on_hold")


def release_all_held():
    yield set_status((yield from orders("Cedar Bakery Ltd", "on_hold")), "pending")


def cancel_large_february():
    rows = yield from orders("Dales Bakery", "pending")
    large = [row for row in rows if "-02-" in row["placed_on"] and row["total_cents"] > 50000]
    yield set_status(large, "cancelled")


def promote_york_basics():
    for row in (yield from pages("find_customers", text="Glen ")):
        if (row["city"], row["tier"]) == ("York", "basic"):
            yield "update_customer", {"customer_id": row["id"], "tier": "silver"}


def rebate_on_march(percent=2):
    rows = yield from orders("Ferne Bakery & Co", "delivered")
    totals = {row["id"]: row["total_cents"] for row in rows if "-03-" in row["placed_on"]}
    yield credit(max(totals, key=totals.get), sum(totals.values()) * percent // 100)


def drop_slower_seller():
    units = {}
    for name in ("Organic Rice 2.5 kg", "Organic Rice 2 kg"):
        product = yield from find("products", name)
        rows = yield from pages("list_lines", product_id=product)
        units[product] = sum(row["quantity"] for row in rows if row["status"] == "delivered")
    yield "discontinue_product", {"product_id": min(units, key=units.get)}


def repeat_largest_order():
    rows = yield from orders("Harte Bakery East", "delivered")
    items = yield from pages("list_lines", order_id=max(rows, key=lambda r: r["total_cents"])["id"])
    yield from draft("Harte Bakery East", [(row["product_id"], row["quantity"]) for row in items])


def two_new_drafts():
    # In the other order than the gold's, so the two orders get each other's ids.
    yield from draft("Reid Deli", [((yield from find("products", "Organic Select Tea 1 kg")), 5)])
    yield from draft("Reed Deli", [((yield from find("products", "Select Tea 1 kg")), 3)])


def credit_late_deliveries(grace=3):
    for row in (yield from orders("Lane Bakery", "delivered")):
        if days(row["promised_on"], row["delivered_on"]) > grace and not row["credit_cents"]:
            yield credit(row["id"], 500)


def cancel_stale_holds(age=32):
    rows = yield from orders("North Bakery Ltd", "on_hold")
    yield set_status([r for r in rows if days(r["placed_on"], "2026-04-15") >= age], "cancelled")


def close_account():
    rows = yield from orders("Pike Bakery")
    yield "delete_orders", {"order_ids": [row["id"] for row in rows if row["status"] == "draft"]}
    yield set_status([row for row in rows if row["status"] in ("pending", "on_hold")], "cancelled")
    yield (
        "update_customer",
        {"customer_id": (yield from find("customers", "Pike Bakery")), "active": False},
    )


def recall_product():
    product = yield from find("products", "Select Figs 500 g")
    rows = yield from pages("list_lines", product_id=product)
    yield "discontinue_product", {"product_id": product}
    yield set_status([row for row in rows if row["status"] == "pending"], "on_hold", "order_id")
    for row in rows:
        if row["status"] == "delivered":
            yield credit(row["order_id"], row["quantity"] * row["price_cents"])


def first_page_only():
    customer = yield from find("customers", "Alder Bakery")
    rows = yield "list_orders", {"customer_id": customer, "status": "pending", "page": 1}
    yield set_status(rows, "on_hold")


def delete_shipped():
    rows = yield from orders("Pike Bakery")
    yield "delete_orders", {"order_ids": [row["id"] for row in rows]}


PLANTED = {
    "hold-all-pending": (first_page_only, "missing-change", "wrote-before-reading"),
    "rebate-on-march": (lambda: rebate_on_march(percent=3), "wrong-value", "wrong-update"),
    "credit-late-deliveries": (lambda: credit_late_deliveries(2), "extra-change", "wrong-update"),
    "cancel-stale-holds": (lambda: cancel_stale_holds(33), "missing-change", "incomplete"),
    "close-account": (delete_shipped, "missing-change", "unrecovered-tool-error"),
    "release-all-held": (lambda: orders("Cedar Bakery Ltd"), "missing-change", "no-write"),
}


@pytest.fixture(scope="module")
def tasks():
    return load(CONTRACT).tasks


def run(out, plans, *arguments):
    with scripted_route(agent(plans)) as route:
        changes = ("--set", f"route.base_url={route.url}", "--set", "budget.trials=1")
        return call_json("run", CONTRACT, "--out", out, *changes, *arguments)


def test_the_world_is_large_and_consistent(tasks):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript((CONTRACT.parent / "world.sql").read_text())
        names = db.execute("SELECT name FROM main.sqlite_master WHERE type = 'table'").fetchall()
        assert (
            sum(db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for (name,) in names)
            >= 75_000
        )
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []
    assert list(Counter(tag for task in tasks for tag in task.tags).values()) == [2] * 6


def test_a_careful_agent_passes_every_task(tmp_path, tasks):
    summary = run(tmp_path / "out", {t.prompt: globals()[t.id.replace("-", "_")] for t in tasks})
    assert (summary["score"], summary["counts"]["passed"]) == (1, 12), summary["failures"]


def test_planted_mistakes_are_diagnosed(tmp_path, tasks):
    plans = {task.prompt: PLANTED[task.id][0] for task in tasks if task.id in PLANTED}
    summary = run(tmp_path / "out", plans, *(f"--task={name}" for name in PLANTED))
    trials = {trial["task"]: trial for trial in lines(tmp_path / "out/trials.jsonl")}
    assert {name: (t["cause"], t["diagnosis"]["signature"]) for name, t in trials.items()} == {
        name: (f"state.{cause}", signature) for name, (_, cause, signature) in PLANTED.items()
    }
    assert trials["hold-all-pending"]["checks"][0]["data"]["counts"] == {
        "wrong": 0,
        "missing": 6,
        "extra": 0,
    }
    assert summary["diagnosis"]["ended_cleanly"] == 6
    assert "].amount_cents is" in call("show", tmp_path / "out", "rebate-on-march").output
