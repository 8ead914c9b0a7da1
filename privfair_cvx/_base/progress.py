"""Progress bars, and work spread through joblib."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any

from privfair_cvx._base.threads import one_blas_thread


def progress_bar(show: bool | None, label: str, total: int | None = None) -> Any:
    """A bar on standard error. By default it appears on a terminal, after a second."""
    from tqdm import tqdm

    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    return tqdm(
        desc=label,
        total=total,
        disable=not (on_terminal if show is None else show),
        delay=0 if show else 1,
        leave=False,
        unit=" steps" if total is None else "",
    )


def run_tasks(
    task: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], n_jobs: int | None
) -> Generator[tuple[int, Any], None, None]:
    """Yield (position, result) as tasks finish, on whichever joblib backend is active."""
    from joblib import Parallel, delayed, wrap_non_picklable_objects

    # An f is a lambda, which the multiprocessing backend could not send unaided.
    tasks = (wrap_non_picklable_objects(partial(task, *values)) for values in arguments)
    calls = (delayed(_numbered)(k, ready) for k, ready in enumerate(tasks))
    try:
        parallel = Parallel(n_jobs=n_jobs, return_as="generator_unordered", batch_size=1)
    except ValueError:  # The multiprocessing backend returns everything at the end.
        parallel = Parallel(n_jobs=n_jobs, batch_size=1)
    yield from parallel(calls)


def _numbered(position: int, task: Callable[[], Any]) -> tuple[int, Any]:
    # BLAS rounds differently with more threads, and results must not depend on the workers.
    with one_blas_thread():
        return position, task()
