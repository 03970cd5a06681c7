"""An autoregressive network over POVM outcomes: Q(a) = Π Q(a_q | a_0 ... a_(q-1)), from a gated recurrent unit."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ketfit.arrays import Array, log_shares, namespace

_UPDATE_SPREAD = 0.3
"""How much an outcome moves a unit's update gate at the start: little, so that its bias sets the memory's length."""

_SHORTEST_LOG_MEMORY = -1
"""An update gate with the bias -x remembers for 1 + eˣ steps, so the briefest unit does for little more than one."""

_GATE_SPREAD = 0.5
"""Over √hidden. Below 1, the feedback between the units dies away at the start."""

_MARGINAL_FLOOR = 1e-6
"""Added to each share at the start, so that an outcome never seen has a finite bias."""


class Recurrent(NamedTuple):
    """`inputs` and `outputs` have a leading axis of 1 while all qubits share them, and of n once each has its own."""

    gates: Any  # (hidden, 2 hidden)
    inputs: Any  # (1 or n, 4, 2 hidden)
    outputs: Any  # (1 or n, hidden, 4)
    biases: Any  # (n, 4)

    @classmethod
    def random(cls, marginals: Array, hidden: int, rng: np.random.Generator) -> Recurrent:
        """Independent qubits with these `marginals`, (n, 4). The units start with memories from 1 to n steps."""
        inputs = rng.normal(size=(1, 4, 2 * hidden))
        log_memories = np.linspace(_SHORTEST_LOG_MEMORY, np.log(len(marginals)), hidden)
        inputs[..., :hidden] = _UPDATE_SPREAD * inputs[..., :hidden] - log_memories
        gates = rng.normal(size=(hidden, 2 * hidden)) * _GATE_SPREAD / np.sqrt(hidden)
        outputs = np.zeros((1, hidden, 4))
        biases = np.log(marginals + _MARGINAL_FLOOR)
        return cls(gates, inputs, outputs, biases)

    def unshared(self) -> Recurrent:
        inputs, outputs, _ = self.sites()
        return self._replace(inputs=inputs, outputs=outputs)

    def sites(self) -> tuple[Any, Any, Any]:
        """The inputs, outputs and biases, with one entry for each qubit."""
        xp = namespace(self.gates)
        qubits = len(self.biases)
        inputs = xp.broadcast_to(self.inputs, (qubits, *self.inputs.shape[1:]))
        outputs = xp.broadcast_to(self.outputs, (qubits, *self.outputs.shape[1:]))
        return inputs, outputs, self.biases

    def blank(self, rows: int) -> Any:
        return namespace(self.gates).zeros((rows, len(self.gates)), self.gates.dtype)

    def remember(self, memory: Any, given: Any) -> tuple[Any, Any, Any]:
        """The next memory. It moves by a share towards a proposal, which come second and third."""
        xp = namespace(memory)
        update, field = xp.split(memory @ self.gates + given, 2, axis=1)
        share = (1 + xp.tanh(update / 2)) / 2  # the logistic function
        proposal = xp.tanh(field)
        return memory + share * (proposal - memory), share, proposal


class HostRecurrent:
    """The network in NumPy, for a table so small that it is trained before JAX would start."""

    def log_probabilities(self, network: Recurrent, table: Array) -> Array:
        return sum(((logs * seen).sum(axis=1) for seen, logs, *_ in _steps(network, table)), np.zeros(len(table)))

    def gradient(self, network: Recurrent, table: Array, counts: Array) -> tuple[float, Recurrent]:
        """Minus the mean of ln Q over all `counts`, and its gradient, from the last qubit back to the first."""
        shares = (counts / counts.sum())[:, None]
        found = Recurrent(*map(np.zeros_like, network))
        outputs = network.sites()[1]
        of_memory = network.blank(len(table))
        loss = 0.0
        for qubit, (seen, logs, memory, share, proposal) in reversed(list(enumerate(_steps(network, table)))):
            loss -= float((shares * seen * logs).sum())
            moved = of_memory * share
            of_fields = np.hstack([moved * (1 - share) * (proposal - memory), moved * (1 - proposal**2)])
            of_logits = shares * (np.exp(logs) - seen)
            own = qubit % len(network.inputs)  # 0 while the qubits share their weights
            found.gates[:] += memory.T @ of_fields
            found.inputs[own] += seen.T @ of_fields
            found.outputs[own] += memory.T @ of_logits
            found.biases[qubit] = of_logits.sum(axis=0)
            of_memory += of_fields @ network.gates.T + of_logits @ outputs[qubit].T - moved
        return loss, found


def _steps(network: Recurrent, table: Array) -> Iterator[tuple[Array, ...]]:
    """For each qubit: its outcome as one of four, ln Q of all four, the memory before it, share and proposal."""
    memory = network.blank(len(table))
    for inputs, outputs, biases, column in zip(*network.sites(), table.T, strict=True):
        following, share, proposal = network.remember(memory, inputs[column])
        yield np.eye(4)[column], log_shares(memory @ outputs + biases), memory, share, proposal
        memory = following
