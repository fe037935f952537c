"""A run's summary and page, gathered as its records are written."""

from collections.abc import Iterable

from evalpact.contract.compact import Numbering
from evalpact.contract.types import Contract, Task
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.bundle.writer import Writer
from evalpact_runner.report.page.reading import Reading
from evalpact_runner.report.page.render import reported
from evalpact_runner.report.page.trials import Ranking
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Summary
from evalpact_runner.stats.summary import Tally

_BATCH = 256


class Sealer:
    """It is given each current record once, as the bundle holds it."""

    def __init__(self, writer: Writer, contract: Contract, bundle: StoredBundle) -> None:
        self._writer, self._bundle = writer, bundle
        self._reading = Reading(self._bundle, contract.gold, contract.task)
        self._tally = Tally(self._bundle.plan, self._bundle.places)
        self._ranking = Ranking(self._reading)
        self._waiting: list[Trial] = []

    @classmethod
    def of_new_run(cls, writer: Writer, contract: Contract, tasks: Iterable[Task]) -> "Sealer":
        bundle = StoredBundle(writer.folder)
        bundle.places = Numbering(task.id for task in tasks)
        bundle.records.start_empty()
        return cls(writer, contract, bundle)

    @classmethod
    def from_disk(cls, writer: Writer, contract: Contract) -> "Sealer":
        sealer = cls(writer, contract, StoredBundle(writer.folder))
        for trial in sealer._bundle.trials():
            sealer._tally.add(trial)
            sealer._ranking.add(trial)
        return sealer

    def written(self, trial: Trial) -> None:
        self._waiting.append(trial)
        if len(self._waiting) == _BATCH:
            self._catch_up()

    def _catch_up(self) -> None:
        """Code that runs for many trials in a row stays in the processor's cache."""
        for add in (self._bundle.records.appended, self._tally.add, self._ranking.add):
            for trial in self._waiting:
                add(trial)
        self._waiting.clear()

    def seal(self) -> Summary:
        def page(_: StoredBundle, summary: Summary) -> str:
            return reported(self._reading, summary, ranking=self._ranking)

        self._catch_up()
        return self._writer.seal(page, self._tally.summary())
