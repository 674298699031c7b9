"""The plain runner of stages. `prefect.runner` has its subclasses for Prefect and Dask."""

from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any

from recsys_tasks.common.parallel import in_blocks

Call = tuple[Callable, *tuple[Any, ...]]  # a stage and its arguments


class Runner:
    """Runs stages in this process."""

    workers = 1  # how many calls `call_each` can run at the same time

    def call(self, stage: Callable, *arguments: Any) -> Any:
        return stage(*arguments)

    def call_each(self, calls: Sequence[Call]) -> list:
        """Runs independent calls one at a time, because each may need all the memory."""
        return [self.call(*call) for call in calls]

    def call_together(self, calls: Sequence[Call]) -> list:
        """Runs small independent calls two at a time, so one computes while one waits for disk."""
        contexts = [copy_context() for _ in calls]  # Prefect keeps the flow run in the context
        return in_blocks(
            lambda block: contexts[block.start].run(self.call, *calls[block.start]),
            len(calls),
            1,
            2,
        )
