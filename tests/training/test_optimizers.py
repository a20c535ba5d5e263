import numpy as np
import pytest

from shardline.models.runtime import tf
from shardline.training import optimizers

# isort: split
from tensorflow.python.ops import gen_math_ops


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


@pytest.mark.parametrize("rounds_products", [False, True])
@pytest.mark.parametrize(("shape", "rank"), [((576, 64), 64), ((576, 64), 1), ((27, 64), 8)])
def test_muons_step_is_the_papers_even_for_a_gradient_of_few_directions(shape, rank, rounds_products):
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
    optimizer.orthogonalise([kernel], rounds_products)
    optimizer.apply_gradients([(tf.constant(gradient, tf.float32), kernel)])
    assert np.linalg.norm(-kernel.numpy() - expected) < 0.01 * np.linalg.norm(expected)


def largest_singular_values(rounds_products, bits, monkeypatch):
    """Of Muon's steps, where the operands of each product keep so many bits, as on an accelerator."""
    multiply = gen_math_ops.mat_mul

    def rounded(matrix):
        fractions, exponents = np.frexp(np.asarray(matrix))
        return np.ldexp(np.round(fractions * 2**bits) / 2**bits, exponents)

    monkeypatch.setattr(gen_math_ops, "mat_mul", lambda a, b, **options: multiply(rounded(a), rounded(b), **options))
    monkeypatch.setattr(optimizers, "_nearly_orthogonal", optimizers._nearly_orthogonal.python_function)
    rng = np.random.default_rng(0)
    largest = []
    for shape in [(576, 64), (64, 64), (27, 64), (1152, 128)]:
        for rank in (1, 2, 8, 27):
            gradient = rng.normal(size=(shape[0], rank)) * np.logspace(0, -3, rank) @ rng.normal(size=(rank, shape[1]))
            kernel = tf.Variable(tf.zeros(shape))
            optimizer = optimizers.Adam(1.0)
            optimizer.configure(0, 0, [])
            optimizer.orthogonalise([kernel], rounds_products)
            optimizer.apply_gradients([(tf.constant(gradient, tf.float32), kernel)])
            largest.append(np.linalg.norm(kernel.numpy(), 2) / (0.2 * max(shape) ** 0.5))
    monkeypatch.undo()
    return largest


@pytest.mark.parametrize("bits", [8, 11], ids=["bfloat16", "TF32"])
def test_muon_is_stable_where_products_are_rounded(bits, monkeypatch):
    largest = largest_singular_values(True, bits, monkeypatch)
    assert min(largest) > 0.6 and max(largest) < 1.25  # without rounding, from 0.68 to 1.20
    assert max(largest_singular_values(False, bits, monkeypatch)) > 1.5  # a CPU's shortcut would not be
