"""Which tasks of two runs are the same, and which were added, edited or removed."""

from collections import defaultdict, deque
from collections.abc import Mapping

from attrs import field, frozen

from evalpact.contract.digests import digest_of_set, with_tasks
from evalpact_runner.stats.system import Conditions, Contents

_OF_TASKS = ("spec", "grader")


@frozen(kw_only=True)
class Matching:
    """A task that none of these names is the same in both runs."""

    renamed: Mapping[str, str] = field(factory=dict)
    """The later id, by the earlier one."""
    edited: frozenset[str] = frozenset()
    removed: frozenset[str] = frozenset()
    added: frozenset[str] = frozenset()
    alike: frozenset[str] = frozenset()
    """The components in which nothing but these tasks differs."""

    def later_id(self, task: str) -> str | None:
        """None if the later run does not have the task as it was."""
        is_gone = task in self.edited or task in self.removed
        return None if is_gone else self.renamed.get(task, task)


def matched(a: Conditions | None, b: Conditions | None) -> Matching:
    """Imported results record no content, so their tasks are matched by id."""
    if a is None or b is None:
        return Matching()
    if all(a.digests[name] == b.digests[name] for name in _OF_TASKS):
        return Matching(alike=frozenset(_OF_TASKS))
    if a.contents and b.contents:
        return _by_content(a.contents, b.contents)
    return _by_digests(a, b)


def same_grader(a: Conditions | None, b: Conditions | None, matching: Matching) -> bool:
    """Whether the tasks that are compared were graded alike, as far as is recorded."""
    if a is None or b is None:
        return True
    return "grader" in matching.alike and a.grading_rules == b.grading_rules


def _by_content(a: Contents, b: Contents) -> Matching:
    """A task is known by its question and gold, since ids may be row numbers."""
    before = {task: each.content for task, each in a.tasks.items()}
    after = {task: each.content for task, each in b.tasks.items()}
    unclaimed: defaultdict[bytes, deque[str]] = defaultdict(deque)
    for task, content in after.items():
        if before.get(task) != content:
            unclaimed[content].append(task)
    renamed, gone = {}, set()
    for task, content in before.items():
        if after.get(task) == content:
            continue
        if unclaimed[content]:
            renamed[task] = unclaimed[content].popleft()
        else:
            gone.add(task)
    new = {task for tasks in unclaimed.values() for task in tasks}
    return Matching(
        renamed=renamed,
        edited=frozenset(gone & new),
        removed=frozenset(gone - new),
        added=frozenset(new - gone),
        alike=frozenset(name for name in _OF_TASKS if a.keys[name] == b.keys[name]),
    )


def _by_digests(a: Conditions, b: Conditions) -> Matching:
    """A public export has a digest of each question, but only one of all the gold together.

    One for each gold could be guessed. So its gold is known to be unchanged only if the other
    contract gives that one digest when it is cut down to the export's tasks.
    """
    before, after = _questions(a), _questions(b)
    alike = {name for name in _OF_TASKS if a.digests[name] == b.digests[name]}
    public, whole = (b, a.contents) if a.contents else (a, b.contents)
    if whole and public.task_digests.keys() <= whole.tasks.keys():
        sets = {
            "spec": digest_of_set(map(bytes.fromhex, public.task_digests.values())),
            "grader": digest_of_set(whole.tasks[task].gold for task in public.task_digests),
        }
        for name, tasks in sets.items():
            if with_tasks(name, whole.keys[name], tasks) == public.digests[name]:
                alike.add(name)
    # The gold's digest covers every id. If it is the same, a task that is absent was not run.
    has_same_ids = a.digests["grader"] == b.digests["grader"]
    return Matching(
        edited=frozenset(task for task in before if after.get(task, before[task]) != before[task]),
        removed=frozenset(() if has_same_ids else before.keys() - after.keys()),
        added=frozenset(() if has_same_ids else after.keys() - before.keys()),
        alike=frozenset(alike),
    )


def _questions(conditions: Conditions) -> Mapping[str, str]:
    if conditions.contents is None:
        return conditions.task_digests
    return {task: each.visible.hex() for task, each in conditions.contents.tasks.items()}
