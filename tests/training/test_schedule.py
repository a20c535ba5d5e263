import pytest

from shardline.models.runtime import tf
from shardline.training.optimizers import Schedule
from shardline.training.plan import Phase


def test_one_trace_follows_each_schedule_that_it_is_fitted_to():
    schedule = Schedule()
    traced = tf.function(schedule.__call__, autograph=False).get_concrete_function(tf.TensorSpec([]))

    def rates(*steps):
        return [float(traced(tf.constant(step, tf.float32))) for step in steps]

    schedule.fit_to(Phase("heads", steps=100, batch_size=8, learning_rate=0.8), warm_up_steps=None)
    assert rates(0, 8, 54, 100) == pytest.approx([0.1, 0.8, 0.4, 0], abs=1e-6)

    schedule.run_ahead(46)
    assert rates(8) == pytest.approx([0.4])

    schedule.fit_to(Phase("heads", steps=12, batch_size=8, learning_rate=0.2), warm_up_steps=2)
    assert rates(0, 2, 7, 12) == pytest.approx([0.1, 0.2, 0.1, 0], abs=1e-6)
