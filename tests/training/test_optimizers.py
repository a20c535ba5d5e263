import numpy as np
import pytest

from shardline.models.runtime import tf
from shardline.training import optimizers


def sgd(weight_decay=0, ema_window=0):
    optimizer = optimizers.SGD(0.1)
    optimizer.configure(weight_decay, ema_window, [])
    return optimizer


def test_kernels_decay_and_biases_do_not():
    kernel = tf.Variable([[1.0]])
    bias = tf.Variable([1.0])
    sgd(weight_decay=0.5).apply_gradients([(tf.zeros_like(kernel), kernel), (tf.zeros_like(bias), bias)])
    assert (kernel.numpy().item(), bias.numpy().item()) == pytest.approx((0.95, 1))


@pytest.mark.parametrize("kind", [optimizers.SGD, optimizers.Adam])
def test_the_backbone_learns_at_its_share_of_the_rate(kind):
    backbone = tf.Variable(0.0)
    top = tf.Variable(0.0)
    optimizer = kind(0.1)
    optimizer.configure(0, 0, [(backbone, 0.25)])
    optimizer.apply_gradients([(tf.constant(1.0), backbone), (tf.constant(1.0), top)])
    assert (backbone.numpy(), top.numpy()) == pytest.approx((-0.025, -0.1), rel=1e-4)


def test_the_average_takes_the_variables_place_only_for_a_while():
    variable = tf.Variable(0.0)
    optimizer = sgd(ema_window=1)
    for _ in range(3):
        optimizer.apply_gradients([(tf.constant(-10.0), variable)])
    with optimizers.averaged(optimizer, [variable]):
        np.testing.assert_allclose(variable, (1 + 2 + 3) / 3)
    np.testing.assert_allclose(variable, 3)


def test_an_orthogonalised_kernel_moves_about_equally_far_in_every_direction():
    kernel = tf.Variable(tf.zeros([1, 1, 3, 2]))
    optimizer = optimizers.Adam(0.1)
    optimizer.configure(0, 0, [])
    optimizer.orthogonalise([kernel])
    rotation = np.array([[0.6, 0.8], [-0.8, 0.6]], np.float32)
    gradient = np.array([[20, 0], [0, 1], [0, 0]], np.float32) @ rotation
    optimizer.apply_gradients([(tf.constant(gradient[None, None]), kernel)])
    moved = -kernel.numpy()[0, 0] @ rotation.T
    np.testing.assert_allclose(moved, 0.1 * 0.2 * 3**0.5 * np.eye(3, 2), rtol=0.35, atol=1e-4)


@pytest.mark.parametrize(("shape", "rank"), [((576, 64), 64), ((576, 64), 1), ((27, 64), 8)])
def test_muons_step_is_the_papers_even_for_a_gradient_of_few_directions(shape, rank):
    rng = np.random.default_rng(0)
    strengths = np.logspace(0, -5, rank)
    gradient = rng.normal(size=(shape[0], rank)) * strengths @ rng.normal(size=(rank, shape[1]))
    left, singular_values, right = np.linalg.svd(gradient / np.linalg.norm(gradient), full_matrices=False)
    for _ in range(5):
        singular_values = 3.4445 * singular_values - 4.775 * singular_values**3 + 2.0315 * singular_values**5
    expected = 0.2 * max(shape) ** 0.5 * (left * singular_values) @ right

    kernel = tf.Variable(tf.zeros(shape))
    optimizer = optimizers.Adam(1.0)
    optimizer.configure(0, 0, [])
    optimizer.orthogonalise([kernel])
    optimizer.apply_gradients([(tf.constant(gradient, tf.float32), kernel)])
    assert np.linalg.norm(-kernel.numpy() - expected) < 0.01 * np.linalg.norm(expected)
