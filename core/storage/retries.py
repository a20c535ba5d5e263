"""Tell a service's passing faults from those that the user has to fix, and outlast them."""

import random
import ssl
import time
from collections.abc import Callable
from typing import TypeVar

FIRST_PAUSE_SECONDS = 0.2
LONGEST_PAUSE_SECONDS = 20

Result = TypeVar("Result")


def retried(
    attempt: Callable[[], Result], patience: Callable[[Exception], float], bytes_done: Callable[[], int] = lambda: 0
) -> Result:
    """Call `attempt` until it succeeds, or has kept failing for `patience(error)` seconds without getting further.

    So a transfer that goes on from where it stopped may take as long as the link needs.
    """
    furthest = -1
    while True:
        try:
            return attempt()
        except Exception as error:
            seconds = patience(error)
            if not seconds:
                raise
            if bytes_done() > furthest:
                furthest, stuck_since, pause = bytes_done(), time.monotonic(), FIRST_PAUSE_SECONDS
            elif time.monotonic() + pause - stuck_since > seconds:
                raise
        time.sleep(random.uniform(pause / 2, pause))
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


def is_passing_status(status: int) -> bool:
    """Whether the same HTTP request may succeed later. 501 means that the server lacks a feature."""
    return status in (408, 429) or (status >= 500 and status != 501)


def causes(error: BaseException) -> list[BaseException]:
    """The error and those that led to it. HTTP libraries wrap the telling one several times."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return chain


def is_tls_misconfigured(error: BaseException) -> bool:
    """Whether a certificate does not verify, or the server speaks no TLS. Other TLS errors are broken connections."""
    return any(
        isinstance(cause, ssl.CertificateError) or getattr(cause, "reason", None) == "WRONG_VERSION_NUMBER"
        for cause in causes(error)
    )
