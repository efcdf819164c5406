"""Sharing one prediction among the processes that torchrun started. They exchange detections, and never pixels."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain, islice
from typing import Any

from ..errors import InputError

_LONGEST_WAIT = timedelta(days=1)  # for a rank that has a survey to itself. One that has ended is noticed at once.


class LostRank(BaseException):
    """The ranks cannot go on together. Like an interruption, it is no fault of the file in hand."""


@dataclass(frozen=True)
class Ranks:
    """This process's place among `count`. All must make the same calls in the same order."""

    own: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        return self.own == 0

    def share[T](self, items: Iterable[T]) -> Iterator[T]:
        """This rank's items: every `count`th one."""
        return islice(items, self.own, None, self.count)

    def gather[T](self, value: T, topic: str) -> list[T]:
        """Each rank's value. A rank that gives another `topic` has fallen out of step."""
        if self.count == 1:
            return [value]

        import torch.distributed

        gathered: list[Any] = [None] * self.count
        try:
            torch.distributed.all_gather_object(gathered, (topic, value))
        except RuntimeError:
            raise LostRank("another rank has ended") from None
        if any(theirs != topic for theirs, _ in gathered):
            raise LostRank(f"the ranks fell out of step at {topic}")
        return [value for _, value in gathered]

    @contextmanager
    def agreeing(self, topic: str) -> Iterator[None]:
        """Waits for every rank to end the block. If it fails on any, it raises on all."""
        try:
            yield
        except Exception as error:
            self.gather(_portable(error), topic)
            raise
        errors: list[Exception | None] = self.gather(None, topic)
        for theirs in filter(None, errors):
            raise theirs

    def in_turn[T](self, own_items: Iterable[T], topic: str) -> Iterator[T]:
        """Each rank's first item, then each one's second, and so on, which undoes `share`.

        If a rank fails to make an item, it raises on all.
        """
        own_items = iter(own_items)
        while True:
            with self.agreeing(topic):
                turn = list(islice(own_items, 1))
            if not any(turns := self.gather(turn, topic)):
                return
            yield from chain.from_iterable(turns)


ALONE = Ranks()


def _portable(error: Exception) -> Exception:
    """An error of a kind that can be sent to another process."""
    if isinstance(error, InputError | OSError):
        return InputError(str(error))
    return RuntimeError(f"{type(error).__name__}: {error}")


@contextmanager
def joined_ranks() -> Iterator[Ranks]:
    """The ranks of the torchrun that started this process, or else `ALONE`. Each rank takes a GPU of its own."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["WORLD_SIZE"] == "1":
        yield ALONE
        return

    import torch.distributed

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.distributed.init_process_group("gloo", timeout=_LONGEST_WAIT)
    try:
        yield Ranks(torch.distributed.get_rank(), torch.distributed.get_world_size())
    except LostRank as error:
        raise InputError(str(error)) from None
    finally:
        torch.distributed.destroy_process_group()
