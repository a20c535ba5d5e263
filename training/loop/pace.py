"""How fast a phase moves through its learning-rate schedule.

A step usually moves one place. It moves further where the held-out score has levelled off or time is short, so that
the rate still falls all the way, which is worth a good part of the score.
"""

import math
import time
from dataclasses import dataclass

from shardline.training.checkpoints import PhaseState

LEVELLED_PACE = 4  # places for each step, once the score has levelled off
LATEST_LEVELLING = 0.7  # of the schedule. Hurrying later would save little, and cut short the end of the decay
LEAST_GAIN = 0.003  # an evaluation that gains less on the phase's best is no better
STEP_TIME_MEMORY = 0.8  # the weight of earlier calls in the running time of a step
EVALUATION_SHARE = 0.15  # under a time limit, evaluations are skipped once they have taken this much of the phase


@dataclass
class Pace:
    steps: int  # the schedule's length
    position: PhaseState
    patience: int
    deadline: float = math.inf  # on the monotonic clock

    def __post_init__(self) -> None:
        self._started = time.monotonic()
        self._step_seconds = 0.0
        self._evaluations: list[float] = []
        self._fraction = 0.0

    @property
    def levelled_off(self) -> bool:
        return 0 < self.patience <= self.position.since_best

    def note_rank(self, rank: float) -> None:
        position = self.position
        if rank > position.best_rank + LEAST_GAIN and not self.levelled_off:
            position.best_rank = rank
            position.since_best = 0
        elif position.done < LATEST_LEVELLING * self.steps:
            position.since_best += 1

    def note_step_seconds(self, seconds: float) -> None:
        earlier = self._step_seconds or seconds
        self._step_seconds = STEP_TIME_MEMORY * earlier + (1 - STEP_TIME_MEMORY) * seconds

    def note_evaluation_seconds(self, seconds: float) -> None:
        self._evaluations.append(seconds)

    @property
    def has_time_to_evaluate(self) -> bool:
        return sum(self._evaluations) <= EVALUATION_SHARE * (self.deadline - self._started)

    def steps_for(self, places: int) -> int:
        """Without a time limit."""
        return math.ceil(places / LEVELLED_PACE) if self.levelled_off else places

    def places(self, steps_taken: int, now: float, seconds_owed: float) -> int:
        """How far those steps move the phase. `seconds_owed` will go on something other than steps."""
        places_left = self.steps - self.position.done
        pace: float = LEVELLED_PACE if self.levelled_off else 1
        # The first evaluation also computes features and traces, so only the quickest says what the last will take.
        seconds_left = self.deadline - now - seconds_owed - min(self._evaluations, default=0)
        if self._step_seconds:
            steps_left = steps_taken + max(seconds_left, 0) / self._step_seconds
            pace = max(pace, places_left / steps_left)
        places, self._fraction = divmod(steps_taken * pace + self._fraction, 1)
        return min(int(places), places_left)
