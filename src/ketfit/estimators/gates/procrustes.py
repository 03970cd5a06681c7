"""A unitary from ket pairs in closed form, whatever the global phase of each ket."""

import numpy as np

from ketfit.arrays import Array, dagger
from ketfit.data.pairs import KetPairs
from ketfit.quantum.channels import polar

_EXTRA_ANCHORS = 128


def solve_directly(pairs: KetPairs) -> Array:
    """A unitary keeps inner products, so ⟨out_a|out_i⟩ and ⟨in_a|in_i⟩ differ only by the two pairs' phases.

    Those products, against a spanning set of anchors a, give the phases, and an SVD then gives the unitary.
    """
    anchors = _anchors(pairs.inputs)
    links = (pairs.outputs @ dagger(pairs.outputs[anchors])) * (pairs.inputs @ dagger(pairs.inputs[anchors])).conj()
    anchor_phases = np.linalg.eigh(_laplacian(links))[1][:, 0]
    phases = np.exp(1j * np.angle(links @ anchor_phases))
    return polar(pairs.outputs.T @ (phases[:, None] * pairs.inputs).conj())


def refined(pairs: KetPairs, unitary: Array) -> Array:
    """One step that cannot lower the mean fidelity: the polar factor of its gradient."""
    gradient = pairs.outputs.T @ (pairs.overlaps(unitary)[:, None] * pairs.inputs.conj())
    return polar(gradient + 1e-9 * unitary)  # where the pairs say nothing, it stays as it was


def indeterminacy(pairs: KetPairs, noise: float) -> str | None:
    """Why the inputs do not fix the unitary up to a global phase, if they do not. `noise` is the kets' error."""
    size = pairs.inputs.shape[1]
    # Errors alone lend every direction a strength of about noise × √(pairs / d).
    least = max(1e-6, min(3 * noise, 0.3) * np.sqrt(len(pairs) / size))
    strengths = np.linalg.svd(pairs.inputs, compute_uv=False)
    rank = int((strengths > least).sum())
    if rank < size:
        cause = "there are too few" if len(pairs) < size else "they repeat, or lie close together"
        return f"the input kets span only {rank} of {size} dimensions ({cause})"
    overlaps = np.abs(pairs.inputs @ dagger(pairs.inputs[_anchors(pairs.inputs)])) ** 2
    groups = int((np.linalg.eigvalsh(_laplacian(overlaps))[1:] < least**2).sum())
    if groups:
        return (
            f"the input kets fall into {groups + 1} mutually orthogonal sets, so the phases between those are "
            "unknown (add a superposition across them)"
        )
    return None


def _anchors(kets: Array) -> Array:
    """Rows that span as much as all do, each chosen farthest from those before; and some more against noise."""
    left = np.ones(len(kets))
    chosen = list[int]()
    basis = np.zeros((0, kets.shape[1]), complex)
    while len(chosen) < kets.shape[1] and left.max() > 1e-13:
        chosen.append(int(left.argmax()))
        direction = kets[chosen[-1]] - (basis.conj() @ kets[chosen[-1]]) @ basis
        basis = np.vstack([basis, direction / np.linalg.norm(direction)])
        left -= np.abs(kets @ basis[-1].conj()) ** 2
    return np.union1d(chosen, np.linspace(0, len(kets) - 1, _EXTRA_ANCHORS).astype(int))


def _laplacian(links: Array) -> Array:
    """For a graph of pairs and anchors with the weights `links`, after the pairs are eliminated."""
    sizes = np.abs(links)
    return np.diag(sizes.sum(axis=0)) - dagger(links) @ (links / sizes.sum(axis=1, keepdims=True).clip(min=1e-300))
