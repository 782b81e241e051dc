"""Several staircases that take turns."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_choice, unknown
from thurstone_glm._types import Seed
from thurstone_glm.staircase import storage
from thurstone_glm.staircase.single import Staircase

KIND = "thurstone_glm.InterleavedStaircases"


def check_name(name: Any) -> Any:
    """A name that survives being saved as JSON."""
    if isinstance(name, tuple | list):
        return tuple(map(check_name, name))
    if isinstance(name, np.generic):
        name = name.item()
    if isinstance(name, str | int | float):
        return name
    raise ValueError(f"Name each staircase by text, a number or a tuple of them, not {name!r}.")


class InterleavedStaircases:
    """Staircases that take turns, so that the observer cannot follow any one of them.

    Parameters
    ----------
    staircases : dict or list of Staircase
        By name; a list is numbered from 0.
    order : {"random", "sequential"}
        Each round visits every unfinished staircase once, shuffled or in the order given.
    rng : int or numpy.random.Generator, optional
        Seeds the shuffling.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> grid = range(-9, 10), range(-5, 6), [0.5, 1, 2, 4]
    >>> stairs = tg.InterleavedStaircases(
    ...     {side: tg.Staircase(*grid, first=0, max_trials=15) for side in ("left", "right")}, rng=1
    ... )
    >>> for side, probe in stairs:
    ...     stairs.update(probe > {"left": -2.5, "right": 2.5}[side])
    >>> len(stairs.history)
    30
    """

    def __init__(
        self,
        staircases: Mapping[Any, Staircase] | Sequence[Staircase],
        *,
        order: str = "random",
        rng: Seed = None,
    ) -> None:
        pairs = staircases.items() if isinstance(staircases, Mapping) else enumerate(staircases)
        self.staircases = {check_name(name): stair for name, stair in pairs}
        members = list(self.staircases.values())
        if not members or not all(isinstance(stair, Staircase) for stair in members):
            raise ValueError("staircases must be a dict or list of at least one Staircase.")
        if len(set(map(id, members))) < len(members):
            raise ValueError("The same Staircase appears twice. Make one for each name.")
        self.order = check_choice("order", order, ("random", "sequential"))
        self._rng = storage.own_generator(rng)
        self._round: list[Any] = []  # who has yet to take a turn
        self._asked = False
        self._turns: list[tuple[Any, int]] = []  # the name, and its own count of trials

    def next_probe(self) -> tuple[Any, float]:
        """The name of the next staircase and its probe, the same until a response is given."""
        if not self._asked:
            self._round = [name for name in self._round if not self[name].finished]
        if not self._round:
            names = [name for name, stair in self.staircases.items() if not stair.finished]
            if not names:
                raise ValueError("Every staircase has finished. Check `finished` before asking.")
            if self.order == "random":
                names = [names[place] for place in self._rng.permutation(len(names))]
            self._round = names
        self._asked = True
        return self._round[0], self[self._round[0]].next_probe()

    def update(self, response: Any, probe: float | None = None) -> None:
        """Pass a response to the staircase whose turn it is. See `Staircase.update`."""
        if not self._asked:
            raise ValueError("No probe is waiting for a response. Call next_probe() first.")
        stair = self[self._round[0]]
        stair._record([stair.next_probe() if probe is None else probe], [response])
        self._turns.append((self._round.pop(0), stair.n_trials))
        self._asked = False
        stair._warn_of_misfit()

    def estimate(self) -> pd.DataFrame:
        """Each staircase's ``location``, ``scale``, ``dl``, ``pse`` and ``n_trials``."""
        rows = [asdict(s.estimate()) | {"n_trials": s.n_trials} for s in self.staircases.values()]
        return pd.DataFrame(rows, pd.Index(self.staircases, name="staircase", tupleize_cols=False))

    @property
    def history(self) -> pd.DataFrame:
        """Every trial in the order run: ``trial``, ``staircase``, ``probe`` and ``response``.

        Trials given to a staircase directly, such as a loaded history, come first.
        """
        when = {turn: place for place, turn in enumerate(self._turns)}
        rows = [
            (when.get((name, count), -1), name, probe, int(response))
            for name, stair in self.staircases.items()
            for count, (probe, response) in enumerate(stair._trials, 1)
        ]
        rows.sort(key=lambda row: row[0])
        table = pd.DataFrame(rows, columns=["trial", "staircase", "probe", "response"])
        return table.assign(trial=np.arange(1, len(rows) + 1))

    @property
    def finished(self) -> bool:
        """Whether every staircase has finished."""
        return all(stair.finished for stair in self.staircases.values())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state as JSON. A crash leaves the previous file intact."""
        state = {
            "staircases": [[name, stair._state()] for name, stair in self.staircases.items()],
            "order": self.order,
            "round": self._round,
            "asked": self._asked,
            "turns": self._turns,
            "rng": storage.generator_state(self._rng),
        }
        storage.write(path, KIND, state)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, sigmoid: Any = None) -> Self:
        """Resume exactly where `save` left off.

        A `sigmoid` of your own must be passed again: one function, or a dict of them by name.
        """

        def restore(state: dict[str, Any]) -> Any:
            members = {}
            for label, saved in state["staircases"]:
                name = check_name(label)
                own = sigmoid.get(name) if isinstance(sigmoid, Mapping) else sigmoid
                members[name] = Staircase._restore(saved, None if saved["sigmoid"] else own)
            stairs = cls(members, order=state["order"])
            stairs._round = [check_name(name) for name in state["round"]]
            stairs._asked = state["asked"]
            if not members.keys() >= set(stairs._round) or (stairs._asked and not stairs._round):
                raise ValueError("The file is damaged: it does not say whose turn it is.")
            stairs._turns = [(check_name(name), count) for name, count in state["turns"]]
            storage.restore_generator(stairs._rng, state["rng"])
            return stairs

        return storage.read(path, KIND, restore)

    def __getitem__(self, name: Any) -> Staircase:
        if name not in self.staircases:
            raise unknown("staircase", name, self.staircases)
        return self.staircases[name]

    def __iter__(self) -> Iterator[tuple[Any, float]]:
        while not self.finished:
            yield self.next_probe()

    def __repr__(self) -> str:
        return f"InterleavedStaircases\n{self.estimate()}"
