"""A study's results so far."""

import numpy as np

Arrays = dict[str, np.ndarray]

MAX_RESULTS = 10**9
"""The limit on the numbers that a study keeps."""


def is_sum(name: str) -> bool:
    return name.partition("/")[2].startswith("total")


class Tally:
    """The arrays of all the repetitions, and the sums over them, as the chunks come in."""

    def __init__(self, example: Arrays, repetitions: int) -> None:
        self.done, self.repetitions = 0, repetitions
        size = repetitions * sum(v[0].size for k, v in example.items() if not is_sum(k))
        if size > MAX_RESULTS:
            raise ValueError(
                f"The study would keep {size:,} numbers, and the limit is {MAX_RESULTS:,}. Use "
                "fewer repetitions or orders, or record less."
            )
        self.arrays = {
            k: np.zeros(v.shape) if is_sum(k) else np.zeros((repetitions, *v.shape[1:]), v.dtype)
            for k, v in example.items()
        }

    def add(self, chunk: Arrays, size: int) -> None:
        count = min(size, self.repetitions - self.done)
        for name, array in self.arrays.items():
            if is_sum(name):
                array += chunk[name]
            else:
                # A chunk in which a rival always failed has none of its records.
                array[self.done : self.done + count] = (
                    chunk[name][:count] if name in chunk else np.nan
                )
        self.done += count

    def so_far(self) -> Arrays:
        return {k: v if is_sum(k) else v[: self.done] for k, v in self.arrays.items()}


def of_estimator(arrays: Arrays, number: int) -> Arrays:
    prefix = f"{number}/"
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
