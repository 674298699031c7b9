"""The towers and their training, in JAX."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
import optax

Tower = dict[str, jax.Array]


def new_tower(inputs: int, hidden: int, outputs: int, random: np.random.Generator) -> Tower:
    """Returns the random starting weights of a network with one hidden layer."""
    return {
        "first": jnp.asarray(random.normal(0, 0.05, (inputs, hidden)), jnp.float32),
        "bias": jnp.zeros(hidden),
        "second": jnp.asarray(random.normal(0, hidden**-0.5, (hidden, outputs)), jnp.float32),
    }


@jax.jit
def vectors(tower: Tower, features: np.ndarray) -> jax.Array:
    """Applies a tower, which maps (rows, inputs) features to (rows, outputs) vectors."""
    return jax.nn.gelu(features @ tower["first"] + tower["bias"]) @ tower["second"]


def train(
    towers: tuple[Tower, Tower], batches: Iterable[tuple], steps: int, learning_rate: float
) -> tuple[Tower, Tower]:
    """Trains the user and item towers with AdamW, and returns them.

    A batch is (user features, item features, offsets), in which user k liked item k. Each user
    learns to pick that item out of the batch's items. `offsets` corrects each score for how the
    items were sampled.
    """
    optimiser = optax.adamw(optax.cosine_decay_schedule(learning_rate, steps), weight_decay=0.3)

    def loss(
        towers: tuple[Tower, Tower], users: np.ndarray, items: np.ndarray, offsets: np.ndarray
    ) -> jax.Array:
        scores = vectors(towers[0], users) @ vectors(towers[1], items).T + offsets
        return optax.softmax_cross_entropy_with_integer_labels(
            scores, jnp.arange(len(users))
        ).mean()

    @jax.jit
    def step(towers: tuple[Tower, Tower], state: optax.OptState, batch: tuple) -> tuple:
        updates, state = optimiser.update(jax.grad(loss)(towers, *batch), state, towers)
        return optax.apply_updates(towers, updates), state

    state = optimiser.init(towers)
    for batch in batches:
        towers, state = jax.block_until_ready(step(towers, state, batch))
    return towers
