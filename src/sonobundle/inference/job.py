"""Work that is done case by case and then summed up. `predict` and `evaluate` are jobs, on either route."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import AcquireReturnProxy
from tqdm import tqdm

from sonobundle.data.case import Case
from sonobundle.data.sources import Source, as_paths
from sonobundle.errors import InputError
from sonobundle.parallel import in_parallel


def files_of(source: Source, cases: list[Case]) -> list[Path]:
    """Every file and folder that a job reads."""
    named = (path for case in cases for path in (case.image, *case.masks, case.elastogram) if path)
    return [*as_paths(source), *named]


@contextmanager
def contained(case: Case) -> Iterator[None]:
    """Make any failure on one case its own error. A failing disk still stops the job: it would fail them all."""
    try:
        yield
    except (InputError, OSError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:160]
        raise InputError(
            f"{case.image}: could not be processed ({type(error).__name__}: {cause}). Check that it is a usual scan."
        ) from error


class Job[Outcome]:
    cases: list[Case]

    def begin(self) -> AcquireReturnProxy:
        """Take the output folder and clear it of earlier summaries. Of several processes, only one does this."""
        raise NotImplementedError

    def agree(self, of_first: Callable[[Any], Any]) -> None:
        """Among several processes, take from the first one what must be the same in all."""

    def process(self, index: int) -> Outcome:
        """Handle one case. Called from several threads at once."""
        raise NotImplementedError

    def finish(self, outcomes: list[Outcome]) -> Any:
        """Write the summary, given the outcomes in the order of the cases."""
        raise NotImplementedError

    def run(self) -> Any:
        with self.begin(), closing(in_parallel(self.process, range(len(self.cases)))) as outcomes:
            return self.finish(list(tqdm(outcomes, total=len(self.cases), unit="scan", delay=1, disable=None)))
