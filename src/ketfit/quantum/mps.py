"""Matrix product states, pure or locally purified. Nothing here has size 2ⁿ unless it is asked for."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from ketfit.arrays import Array, frozen, numeric
from ketfit.errors import DataError, TooLarge
from ketfit.limits import require_memory, require_qubits
from ketfit.quantum.conventions import EIGENSPACES, PAULIS
from ketfit.quantum.pauli_basis import to_pauli

_CHUNK_ENTRIES = 2**18
"""The size of the working arrays when rows go in chunks, a few MiB. It trades the cache against Python's overhead."""

_LEAST_SHOT_ENTRIES = 32
"""A sampled shot counts as at least this many entries, since its effects' weights take room at any bond."""

_TINY = 1e-300
"""Near the least double. It stands in for the size of an impossible outcome, so that nothing divides by zero."""

_NEGLIGIBLE_SCHMIDT = 1e-10
"""Beside the largest Schmidt value, one this small has a weight of 1e-20, which double precision cannot show."""

_KET_QUBITS = 20
"""Up to here qubits are put in another order through the whole ket."""

_LARGEST_SWAPPED_BOND = 256
"""Beyond, swaps would take minutes."""

# The memory to ask for, by entry of the largest array. A complex entry has 16 bytes.
_ENTRY_BYTES = 64  # the array and three temporaries
_OVERLAP_ENTRY_BYTES = 4 * _ENTRY_BYTES  # an open qubit adds 2 × 2 indices to the bonds


class Chain:
    """ρ = Tr_k |Ψ⟩⟨Ψ|, where Ψ has one tensor of shape (left, 2, kraus, right) for each qubit.

    The first left bond has size 1, and the last right bond is traced out with the Kraus indices. The
    tensors are brought to right-canonical form, so ρ has unit trace and everything to the right of a
    site traces to the identity.
    """

    def __init__(self, sites: Sequence[Array]) -> None:
        canonical = []
        carry = np.eye(sites[-1].shape[-1])
        for site in reversed(sites):
            joined = site @ carry
            isometry, rest = np.linalg.qr(joined.reshape(len(site), -1).T)
            size = np.linalg.norm(rest)
            if not size > 0:
                raise DataError("expected a state, got tensors whose product is zero")
            canonical.append(frozen(isometry.T.reshape(-1, *joined.shape[1:]).astype(complex)))
            carry = rest.T / size
        self.sites = tuple(reversed(canonical))

    def __len__(self) -> int:
        return len(self.sites)

    @property
    def bond(self) -> int:
        """The size of the widest link."""
        return max(site.shape[-1] for site in self.sites)

    def with_noise(self, kraus: Array) -> Chain:
        """The state after the channel with the operators `kraus`, shape (k, 2, 2), on every qubit."""
        noisy = [np.einsum("jts,askb->atjkb", kraus, site) for site in self.sites]
        return Chain([site.reshape(len(site), 2, -1, site.shape[-1]) for site in noisy])

    def expectation(self, operators: Sequence[Array]) -> complex:
        """Tr(ρ ⊗_q O_q) for one 2 × 2 operator per qubit."""
        head = np.ones((1, 1), complex)
        for site, operator in zip(self.sites, operators, strict=True):
            head = np.einsum("ts,stbd->bd", operator, _advance(head, site))
        return complex(np.trace(head))

    def reduced(self, qubits: Sequence[int]) -> Array:
        """The density matrix of `qubits`, in the order given."""
        size = 2 ** len(qubits)
        require_memory(_ENTRY_BYTES * (size * self.bond) ** 2, f"the density matrix of {len(qubits)} qubits")
        head = self._heads[min(qubits)][None, None]
        for q in range(min(qubits), max(qubits) + 1):
            opened = _advance(head, self.sites[q])
            if q in qubits:
                head = opened.swapaxes(1, 2).reshape(2 * len(head), 2 * len(head), *opened.shape[-2:])
            else:
                head = opened[:, :, 0, 0] + opened[:, :, 1, 1]
        order = np.argsort(np.argsort(qubits))
        tensor = head.trace(axis1=2, axis2=3).reshape((2,) * 2 * len(qubits))
        return tensor.transpose(*order, *(order + len(qubits))).reshape(size, size)

    def overlap(self, other: Chain, qubits: Sequence[int] | None = None) -> float:
        """Tr(ρ_A σ_A) on the `qubits` A, or on all: the fidelity if `other` is pure, and the purity with itself."""
        chosen = range(len(self)) if qubits is None else qubits
        require_memory(_OVERLAP_ENTRY_BYTES * (self.bond * other.bond) ** 2, "the overlap of two chains")
        first = min(chosen)
        head = self._heads[first][:, :, None, None] * other._heads[first]
        for q in range(first, max(chosen) + 1):
            mine = _advance(head.transpose(2, 3, 0, 1), self.sites[q])
            if q not in chosen:
                mine = np.einsum("ceuubd,st->cestbd", mine, np.eye(2))
            theirs = other.sites[q]
            half = np.tensordot(mine, theirs, ((0, 3), (0, 1)))
            head = np.tensordot(half, theirs.conj(), ((0, 1, 4), (0, 1, 2)))
        return float(np.einsum("aacc->", head).real)

    def log_probabilities(self, operators: Sequence[Array], table: Array) -> Array:
        """ln Tr(ρ ⊗_q operators[q][table[k, q]]) for each row k; complex where the operators are not positive."""
        transfers = [self._transfers(q, PAULIS) for q in range(len(self))]
        coefficients = [to_pauli(each) / 2 for each in operators]
        row_entries = max(len(transfer) * transfer.shape[2] for transfer in transfers)
        step = max(1, _CHUNK_ENTRIES // row_entries)
        logs = []
        for start in range(0, len(table), step):
            rows = np.ascontiguousarray(table[start : start + step].T)
            heads = np.ones((rows.shape[1], 1))
            log = np.zeros(rows.shape[1])
            for transfer, terms, column in zip(transfers, coefficients, rows, strict=True):
                heads = np.vecmat(terms[column], _branches(heads, transfer))
                sizes = np.sqrt(np.vecdot(heads, heads)).clip(min=_TINY)
                heads /= sizes[:, None]
                log += np.log(sizes)
            with np.errstate(divide="ignore"):
                logs.append(log + np.log(_traces(heads) + 0j))
        return np.concatenate(logs)

    def sample(self, effects: Array, choices: Array, rng: np.random.Generator) -> Array:
        """Exact outcomes, shape (shots, n), where qubit q of a shot is measured with effects[choices[shot, q]].

        `effects` has shape (settings, outcomes, 2, 2), padded with zeros.
        """
        values, vectors = np.linalg.eigh(effects)
        lengths = np.sqrt(values.clip(min=0))
        bras = (vectors.conj().mT * lengths[..., None]).reshape(len(effects), -1, 2)
        # Seen as 8 real numbers each, two Hermitian 2 × 2 matrices have Tr(A B) as their dot product.
        pieces = np.einsum("bps,bpt->bpst", bras.conj(), bras).reshape(len(effects), -1, 4).view(float)
        outcomes = np.empty(choices.shape, np.uint8)
        shot_entries = max(2 * site[0].size for site in self.sites)
        step = max(1, _CHUNK_ENTRIES // max(_LEAST_SHOT_ENTRIES, shot_entries))
        # Each shot follows one ket: it draws a rank-one piece of an effect, and then the Kraus index.
        for start in range(0, len(choices), step):
            bases = choices[start : start + step]
            heads = np.ones((len(bases), 1), complex)
            shots = np.arange(len(bases))
            for q, site in enumerate(self.sites):
                opened = (heads @ site.reshape(len(site), -1)).reshape(len(heads), 2, -1)
                qubit = np.vecdot(opened[:, None], opened[:, :, None]).reshape(-1, 4).view(float)
                piece = _drawn(np.matvec(pieces[bases[:, q]], qubit).clip(min=0), rng)
                bra = bras[bases[:, q], piece]
                left = (bra[:, :1] * opened[:, 0] + bra[:, 1:] * opened[:, 1]).reshape(len(heads), *site.shape[2:])
                norms = np.vecdot(left, left).real
                kraus = _drawn(norms, rng)
                heads = left[shots, kraus] / np.sqrt(norms[shots, kraus, None])
                outcomes[start : start + step, q] = piece // 2  # each effect has two pieces
        return outcomes

    def pair_expectations(self, operator: Array) -> Array:
        """⟨O_i O_j⟩ off the diagonal and ⟨O_i⟩ on it, shape (n, n), for a Hermitian O."""
        found = np.zeros((len(self), len(self)))
        heads = np.ones((1, 1))
        for q in range(len(self)):
            plain, marked = heads @ self._transfers(q, np.array([np.eye(2), operator]))
            # `heads` has a row with O on each earlier qubit, and a last row with O on none.
            values = _traces(marked)
            found[q, : q + 1] = values
            found[: q + 1, q] = values
            heads = np.concatenate([plain[:-1], marked[-1:], plain[-1:]])
        return found

    def bond_states(
        self, operators: Sequence[Array], table: Array, cut: int, traced: Sequence[int] = ()
    ) -> tuple[Array, Array]:
        """For each row, the bond before qubit `cut` as the left and the right outcomes see it, each (rows, D, D).

        The row's probability is proportional to Σ left * right. The qubits `traced` count as not measured.
        """

        def seen_from(qubits: range, end_bond: int) -> Array:
            heads: Array = np.tile(np.eye(end_bond).ravel(), (len(table), 1))
            for q in qubits:
                terms = to_pauli(np.eye(2)[None] if q in traced else operators[q][table[:, q]])
                transfer = self._transfers(q, PAULIS)
                if q >= cut:
                    transfer = transfer.mT  # from right to left
                heads = np.vecmat(terms, _branches(heads, transfer))
                heads = heads / _traces(heads)[:, None].clip(min=_TINY)
            # Of Re + Im, the symmetric part is Re and the antisymmetric part is Im.
            packed = heads.reshape(len(table), len(self.sites[cut]), -1)
            return (packed + packed.mT) / 2 + 1j * (packed - packed.mT) / 2

        left = seen_from(range(cut), end_bond=1)
        right = seen_from(range(len(self) - 1, cut - 1, -1), end_bond=self.sites[-1].shape[-1])
        return left, right.conj()

    def arrays(self) -> dict[str, Array]:
        return {f"site_{q}": site for q, site in enumerate(self.sites)}

    @staticmethod
    def from_arrays(arrays: Mapping[str, Array]) -> Chain:
        """The inverse of `arrays`. A pure chain comes back as an MPS."""
        sites: list[Array] = []
        while f"site_{len(sites)}" in arrays:
            name = f"site_{len(sites)}"
            sites.append(numeric(name, arrays[name]))
        if not sites or not _form_a_chain(sites):
            raise DataError("expected site_0, site_1, ... of shape (left, 2, kraus, right), with bonds that match")
        has_ancillas = any(site.shape[2] > 1 for site in sites)
        is_pure = not has_ancillas and sites[-1].shape[-1] == 1
        return MPS([site[:, :, 0] for site in sites]) if is_pure else Chain(sites)

    def ordered_sites(self) -> list[Array]:
        """The tensors in the gauge where every bond and Kraus index runs from the most weight to the least."""
        turns = [_weightiest_first(head) for head in self._heads]
        turns.append(np.eye(self.sites[-1].shape[-1]))
        ordered = []
        for site, ancilla, (left, right) in zip(self.sites, self.ancillas(), pairwise(turns), strict=True):
            kraus = _weightiest_first(ancilla)
            ordered.append(np.tensordot(left, kraus.conj().T @ site @ right.conj(), (0, 0)))
        return ordered

    def ancillas(self) -> list[Array]:
        """The density matrix of each qubit's ancilla. It is pure where the qubit has no noise."""
        pairs = zip(self.sites, self._heads, strict=True)
        return [np.einsum("askb,asjb->kj", site, np.tensordot(head, site.conj(), 1)) for site, head in pairs]

    @cached_property
    def _heads(self) -> list[Array]:
        """For each site, the state of its left bond with everything before it traced out."""
        heads = [np.ones((1, 1), complex)]
        for site in self.sites[:-1]:
            heads.append(_advance(heads[-1], site).trace())
        return heads

    def _transfers(self, q: int, operators: Array) -> Array:
        """Shape (operators, left², right²): real maps between Hermitian bond states, each kept as Re + Im."""
        site = self.sites[q]
        entries = len(operators) * (len(site) * site.shape[-1]) ** 2
        require_memory(_ENTRY_BYTES * entries, "a chain's transfer matrices")
        return real_transfers(site, operators)


def real_transfers(site: Array, operators: Array) -> Array:
    """For tensors (..., left, 2, kraus, right) and operators (..., m, 2, 2). It works on JAX's arrays too."""
    einsum = site.__array_namespace__().einsum
    doubled = einsum("...askb,...ctkd->...actsbd", site, site.conj())
    full = einsum("...mts,...actsbd->...macbd", operators, doubled)
    packed = full.real + full.imag.swapaxes(-3, -4)
    return packed.reshape(*full.shape[:-4], site.shape[-4] ** 2, -1)


class MPS(Chain):
    """A ket ψ(s₀, s₁, ...) = A₀[s₀] A₁[s₁] ..., from one array of shape (left, 2, right) for each qubit.

    It is normalised here. The end bonds have size 1; where they are wider, index 0 is taken.

    Args:
        tensors: The arrays A_q, from qubit 0 on. Each one's right bond is the next one's left.

    >>> import ketfit as kf
    >>> import numpy as np
    >>> bell = kf.MPS([np.eye(2).reshape(1, 2, 2), np.eye(2).reshape(2, 2, 1)])
    >>> (abs(bell.ket()) ** 2).round(3).tolist()
    [0.5, 0.0, 0.0, 0.5]
    """

    def __init__(self, tensors: Sequence[Array]) -> None:
        arrays = [numeric(f"tensors[{q}]", tensor) for q, tensor in enumerate(tensors)]
        require_qubits(len(arrays))
        for q, array in enumerate(arrays):
            if array.ndim != 3 or array.shape[1] != 2 or not array.size:
                raise DataError(f"expected tensors[{q}] of shape (left, 2, right), got {array.shape}")
        for q, (left, right) in enumerate(pairwise(arrays)):
            if left.shape[2] != len(right):
                raise DataError(f"expected tensors[{q}] and the next to share a bond, got {left.shape}, {right.shape}")
        arrays[0] = arrays[0][:1]
        arrays[-1] = arrays[-1][:, :, :1]
        super().__init__([array[:, :, None] for array in arrays])

    @classmethod
    def from_ket(cls, ket: Array) -> MPS:
        """The exact chain of a ket of shape (2ⁿ,)."""
        tensors = []
        rest = ket[None]
        while rest.shape[1] > 1:
            left, values, right = np.linalg.svd(rest.reshape(2 * len(rest), -1), full_matrices=False)
            kept = values > _NEGLIGIBLE_SCHMIDT * values[0]
            tensors.append(left[:, kept].reshape(len(rest), 2, -1))
            rest = values[kept, None] * right[kept]
        return cls(tensors)

    @property
    def tensors(self) -> list[Array]:
        return [site[:, :, 0] for site in self.sites]

    @property
    def key(self) -> bytes:
        """Equal for two that were made in the same way."""
        return b"".join(tensor.tobytes() for tensor in self.tensors)

    def ket(self) -> Array:
        """The state vector, shape (2ⁿ,)."""
        require_memory(_ENTRY_BYTES * 2 ** len(self), f"the ket of {len(self)} qubits")
        vector = np.ones((1, 1), complex)
        for tensor in self.tensors:
            vector = (vector @ tensor.reshape(len(tensor), -1)).reshape(-1, tensor.shape[2])
        return vector[:, 0]

    def overlap(self, other: Chain, qubits: Sequence[int] | None = None) -> float:
        if qubits is not None or not isinstance(other, MPS):
            return super().overlap(other, qubits)
        head = np.ones((1, 1), complex)
        for mine, theirs in zip(self.tensors, other.tensors, strict=True):
            head = np.tensordot(np.tensordot(head, mine, (0, 0)), theirs.conj(), ((0, 1), (0, 1)))
        return float(abs(head[0, 0]) ** 2)

    def log_probabilities_of_bras(self, bras: Sequence[Array], table: Array) -> Array:
        """ln |⊗_q bras[q][table[k, q]] ψ|² for each row k. It costs bond², where general operators cost bond⁴."""
        logs = []
        for rows in np.array_split(table, len(table) * self.bond // _CHUNK_ENTRIES + 1):
            heads = np.ones((len(rows), 1), complex)
            log = np.zeros(len(rows))
            for tensor, bra, column in zip(self.tensors, bras, rows.T, strict=True):
                heads = np.vecmat(bra[column].conj(), _branches(heads, tensor.swapaxes(0, 1)))
                squares = np.vecdot(heads, heads).real.clip(min=_TINY)
                heads /= np.sqrt(squares)[:, None]
                log += np.log(squares)
            logs.append(log)
        return np.concatenate(logs)

    def reordered(self, order: Array) -> MPS:
        """With the qubit `order[k]` in place k, by swaps of neighbours."""
        if len(self) <= _KET_QUBITS:
            return MPS.from_ket(self.ket().reshape((2,) * len(self)).transpose(order).ravel())
        tensors = self.tensors
        places = np.argsort(order).tolist()
        while places != sorted(places):
            # From left to right, so that each cut is made where the weight of the state lies.
            for q in range(len(self) - 1):
                pair = np.tensordot(tensors[q], tensors[q + 1], 1)
                if places[q] > places[q + 1]:
                    places[q : q + 2] = places[q + 1], places[q]
                    pair = pair.swapaxes(1, 2)
                if max(pair.shape) > _LARGEST_SWAPPED_BOND:
                    raise TooLarge("the target is too entangled to be put in the order of the fitted chain")
                tensors[q : q + 2] = halves(pair, bond=None)
            tensors = MPS(tensors).tensors
        return MPS(tensors)

    def z_shots(self, shots: int, rng: np.random.Generator) -> Array:
        """Bits drawn from |ψ|², shape (shots, n)."""
        return self.sample(EIGENSPACES[2:], np.zeros((shots, len(self)), np.uint8), rng)

    def amplitudes(self, bits: Array) -> Array:
        """ψ at each row of `bits`, shape (rows, n)."""
        heads = np.ones((len(bits), 1), complex)
        for tensor, column in zip(self.tensors, bits.T, strict=True):
            heads = _branches(heads, tensor.swapaxes(0, 1))[np.arange(len(heads)), column]
        return heads[:, 0]


def halves(pair: Array, bond: int | None) -> list[Array]:
    """The two tensors of a pair, joined by at most `bond` Schmidt values. The second one carries those."""
    left, values, right = np.linalg.svd(pair.reshape(2 * len(pair), -1), full_matrices=False)
    kept = int((values > _NEGLIGIBLE_SCHMIDT * values[0]).sum())
    if bond is not None:
        kept = min(kept, bond)
    first = left[:, :kept].reshape(len(pair), 2, kept)
    second = (values[:kept, None] * right[:kept]).reshape(kept, 2, -1)
    return [first, second]


def white_chain(qubits: int) -> Chain:
    """I/d."""
    return Chain([np.eye(2)[None, :, :, None]] * qubits)


def _form_a_chain(sites: Sequence[Array]) -> bool:
    """Whether each has the shape (left, 2, kraus, right), with bonds that start at 1 and match."""
    bond = 1
    for site in sites:
        if site.ndim != 4 or site.shape[:2] != (bond, 2) or not site.size:
            return False
        bond = site.shape[-1]
    return True


def _weightiest_first(matrix: Array) -> Array:
    """The eigenvectors of a Hermitian matrix, as columns, by falling eigenvalue."""
    return np.linalg.eigh(matrix).eigenvectors[:, ::-1]


def _advance(head: Array, site: Array) -> Array:
    """From a bond's state (..., left, left) to that of the qubit and the next bond, (..., 2, 2, right, right)."""
    half = np.tensordot(head, site, (-2, 0))
    return np.moveaxis(np.tensordot(half, site.conj(), ((-4, -2), (0, 2))), -2, -3)


def _branches(heads: Array, transfer: Array) -> Array:
    """Each of `heads` (rows, left) through each of `transfer` (m, left, right): shape (rows, m, right)."""
    return (heads @ transfer.swapaxes(0, 1).reshape(transfer.shape[1], -1)).reshape(len(heads), len(transfer), -1)


def _drawn(weights: Array, rng: np.random.Generator) -> Array:
    """An index for each row, with chances in proportion to its `weights`."""
    cumulative = weights.cumsum(axis=1)
    marks = rng.random((len(weights), 1)) * cumulative[:, -1:]
    return (cumulative[:, :-1] <= marks).sum(axis=1)


def _traces(heads: Array) -> Array:
    """Of square matrices that are flattened along the last axis."""
    size = round(heads.shape[-1] ** 0.5)
    return heads[..., :: size + 1].sum(axis=-1)
