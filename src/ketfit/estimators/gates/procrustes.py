"""A unitary from ket pairs in closed form, whatever the global phase of each ket."""

import numpy as np

from ketfit.arrays import Array, dagger
from ketfit.data.pairs import KetPairs
from ketfit.quantum.channels import polar

_EXTRA_ANCHORS = 128
"""Beyond those that span. More average out the kets' errors, and enlarge the eigenproblem for the phases."""

_INERTIA = 1e-9
"""The old unitary's weight in a step: above rounding, and far below that of a pair, which is about 1."""

# The inputs span a direction if its singular value is above what errors alone could give it.
_LEAST_STRENGTH = 1e-6  # for exact kets: squared, it is still above the rounding of the Laplacian's eigenvalues
_NOISE_MARGIN = 3  # as in three standard deviations
_MOST_NOISE = 0.3  # evenly spread inputs reach 1 on this scale, and must pass however noisy they are

_SPANNED = 1e-13
"""A unit ket with no more squared length than this outside the anchors' span lies in it, but for rounding."""

_TINY = 1e-300
"""Near the least double, so that a pair with no links does not divide by zero."""


def solve_directly(pairs: KetPairs) -> Array:
    """A unitary keeps inner products, so ⟨out_a|out_i⟩ and ⟨in_a|in_i⟩ differ only by the two pairs' phases.

    Those products, against a spanning set of anchors a, give the phases, and an SVD then gives the unitary.
    """
    anchors = _anchors(pairs.inputs)
    output_products = pairs.outputs @ dagger(pairs.outputs[anchors])
    reversed_input_products = (pairs.inputs @ dagger(pairs.inputs[anchors])).conj()
    links = output_products * reversed_input_products
    anchor_phases = np.linalg.eigh(_laplacian(links)).eigenvectors[:, 0]  # those that disagree least with the links
    phases = np.exp(1j * np.angle(links @ anchor_phases))
    return polar(pairs.outputs.T @ (phases[:, None] * pairs.inputs).conj())


def refined(pairs: KetPairs, unitary: Array) -> Array:
    """One step that cannot lower the mean fidelity: the polar factor of its gradient."""
    gradient = pairs.outputs.T @ (pairs.overlaps(unitary)[:, None] * pairs.inputs.conj())
    return polar(gradient + _INERTIA * unitary)  # where the pairs say nothing, it stays as it was


def indeterminacy(pairs: KetPairs, noise: float) -> str | None:
    """Why the inputs do not fix the unitary up to a global phase, if they do not. `noise` is the kets' error."""
    size = pairs.inputs.shape[1]
    # Errors alone lend every direction a strength of about noise × √(pairs / d).
    from_noise = min(_NOISE_MARGIN * noise, _MOST_NOISE) * np.sqrt(len(pairs) / size)
    least = max(_LEAST_STRENGTH, from_noise)
    strengths = np.linalg.svd(pairs.inputs, compute_uv=False)
    rank = int((strengths > least).sum())
    if rank < size:
        cause = "there are too few" if len(pairs) < size else "they repeat, or lie close together"
        return f"the input kets span only {rank} of {size} dimensions ({cause})"
    anchors = pairs.inputs[_anchors(pairs.inputs)]
    overlaps = np.abs(pairs.inputs @ dagger(anchors)) ** 2
    # A Laplacian has one zero eigenvalue for each connected part of its graph.
    spectrum = np.linalg.eigvalsh(_laplacian(overlaps))
    extra_groups = int((spectrum[1:] < least**2).sum())
    if extra_groups:
        return (
            f"the input kets fall into {extra_groups + 1} mutually orthogonal sets, so the phases between those are "
            "unknown (add a superposition across them)"
        )
    return None


def _anchors(kets: Array) -> Array:
    """Rows that span as much as all do, each chosen farthest from those before; and some more against noise."""
    left = np.ones(len(kets))  # each ket's squared length outside the span so far
    chosen = list[int]()
    basis = np.zeros((0, kets.shape[1]), complex)
    while len(chosen) < kets.shape[1] and left.max() > _SPANNED:
        farthest = int(left.argmax())
        chosen.append(farthest)
        direction = kets[farthest] - (basis.conj() @ kets[farthest]) @ basis
        basis = np.vstack([basis, direction / np.linalg.norm(direction)])
        left -= np.abs(kets @ basis[-1].conj()) ** 2
    extra = np.linspace(0, len(kets) - 1, _EXTRA_ANCHORS).astype(int)
    return np.union1d(chosen, extra)


def _laplacian(links: Array) -> Array:
    """For a graph of pairs and anchors with the weights `links`, after the pairs are eliminated."""
    sizes = np.abs(links)
    anchor_degrees = sizes.sum(axis=0)
    pair_degrees = sizes.sum(axis=1, keepdims=True).clip(min=_TINY)
    return np.diag(anchor_degrees) - dagger(links) @ (links / pair_degrees)
