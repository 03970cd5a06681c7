"""`ketfit simulate`."""

from functools import partial
from typing import Annotated, Any

import typer

from ketfit.cli.common import DimsOption, OverwriteOption, SeedOption, clean_errors
from ketfit.cli.gate_sets import planned
from ketfit.cli.outputs import Outputs
from ketfit.data.counts import Counts
from ketfit.data.pairs import KetPairs
from ketfit.data.qudits import QUDIT_POVMS
from ketfit.data.simulation import POVM_NAMES
from ketfit.errors import DataError, one_of, printable
from ketfit.formats.writing import checked_suffix, sequence_suffix, write, write_simulated_table, write_truth
from ketfit.quantum.mode_states import is_mode_text
from ketfit.quantum.states import NOISE_MODELS
from ketfit.verbs import simulate as verb
from ketfit.verbs import simulate_gates as gates
from ketfit.verbs.gate_sets import simulate_gate_set
from ketfit.verbs.simulate_modes import MODE_MEASUREMENTS, lossy_mode, mode_table

_POVMS = (
    f"{', '.join(POVM_NAMES)}; or one per qubit, with commas. By default pauli. With --dims: {', '.join(QUDIT_POVMS)}. "
    f"For a mode: {', '.join(MODE_MEASUREMENTS)}; --noise is then the share of its photons that it has lost."
)
_SHOTS = "Shots in each basis; above 10 qubits, in all. By default 1,000."
_NOISE_MODELS = f"One of {', '.join(NOISE_MODELS)}. By default white."
_PHOTONS = (
    "Simulate a photon experiment, with this error on each polariser in degrees. "
    "--povm is then pauli, tetrahedral or bell, and --shots the counts in all (for bell, at each θ)."
)


def simulate(
    state: Annotated[str, typer.Argument(help="A name (bell, ghz, haar, shallow, ...), a ket label (HDR) or a file.")],
    out: Annotated[str, typer.Option("--out", "-o", metavar="FILE", help="Ends in .csv, .tsv, .json or .npz.")],
    qubits: Annotated[int | None, typer.Option("--qubits", "-n", help="For states that come in every size.")] = None,
    dims: DimsOption = None,
    povm: Annotated[str | None, typer.Option(help=_POVMS)] = None,
    bases: Annotated[str | None, typer.Option(help="Only these (ZZ,XX), or so many drawn at random.")] = None,
    turned: Annotated[int | None, typer.Option(help="In each random basis, turn so many qubits from Z.")] = None,
    shots: Annotated[int | None, typer.Option(help=_SHOTS)] = None,
    noise: Annotated[float, typer.Option(help="The strength of the noise, from 0 to 1.")] = 0.0,
    noise_model: Annotated[str | None, typer.Option(help=_NOISE_MODELS)] = None,
    angle_error: Annotated[float | None, typer.Option(help=_PHOTONS)] = None,
    inputs: Annotated[str | None, typer.Option(metavar="HVDR", help="STATE is a gate: send in these kets.")] = None,
    process: Annotated[bool, typer.Option("--process", help="STATE is a gate: send in the usual kets.")] = False,
    pairs: Annotated[int | None, typer.Option(help="STATE is a gate: write so many ket pairs.")] = None,
    longest: Annotated[
        int | None, typer.Option(help="STATE names a gate set, as Gx,Gy,Gi: write sequences of up to so many gates.")
    ] = None,
    seed: SeedOption = 0,
    wide: Annotated[bool, typer.Option("--wide", help="Give the table a column for each outcome.")] = False,
    truth: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write the true matrix; above 10 qubits, the ideal chain.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write simulated counts for a known state or gate."""
    with clean_errors():
        Outputs(simulation=out, truth=truth, overwrite=overwrite).check([state])
        if turned is not None and bases is None:
            raise DataError("--turned needs a number of --bases")
        inputs = inputs or ("HVDR" if process else None)
        if is_mode_text(state) or povm in MODE_MEASUREMENTS:
            others = (qubits, dims, bases, noise_model, angle_error, inputs, pairs, longest)
            if wide or any(each is not None for each in others):
                raise DataError("for a mode, only --povm, --shots, --noise, --truth and --seed have an effect")
            kind = one_of("--povm, for a mode,", povm or MODE_MEASUREMENTS[0], MODE_MEASUREMENTS)
            rho = lossy_mode(state, noise)
            write_simulated_table(mode_table(rho, kind, shots, 1, 1, seed), out, overwrite)
            if truth is not None:
                write_truth({"target": rho}, truth, overwrite)
            typer.echo(f"Wrote {printable(out)}: simulated, 1 mode, {kind}", err=True)
            return
        if dims is not None and (pairs is not None or angle_error is not None):
            raise DataError("--pairs and --angle-error have no effect together with --dims")
        if longest is not None:
            if any(
                each is not None for each in (qubits, dims, povm, bases, noise_model, angle_error, inputs, pairs, truth)
            ):
                raise DataError("with --longest, only --shots, --noise and --seed have an effect")
            sequence_suffix(out)
            sequences = simulate_gate_set(
                planned(state, None, longest), shots=1000 if shots is None else shots, noise=noise, seed=seed
            )
            write(sequences, out, overwrite=overwrite)
            typer.echo(f"Wrote {printable(out)}: simulated, {sequences}", err=True)
            return
        checked_suffix(out, wide)
        kinds = {"--bases": bases, "--angle-error": angle_error, "--inputs": inputs, "--pairs": pairs}
        given = [name for name, value in kinds.items() if value is not None]
        if pairs is not None:
            of_counts = {"--povm": povm, "--shots": shots, "--noise-model": noise_model}
            given = [name for name, value in of_counts.items() if value is not None] + given
        if len(given) > 1:
            raise DataError(f"{given[0]} has no effect together with {given[-1]}")
        povm = povm or "pauli"
        shots = 1000 if shots is None else shots
        noisy: dict[str, Any] = {"noise": noise, "noise_model": noise_model or "white", "seed": seed, "dims": dims}
        truth_of = partial(verb.noisy_state if inputs is None else gates.noisy_channel, state, qubits, **noisy)
        data: Counts | KetPairs
        if pairs is not None:
            data = gates.simulate_pairs(state, qubits, pairs=pairs, noise=noise, seed=seed)
            truth_of = partial(gates.ideal_unitary, state, qubits, seed)
        elif inputs is not None:
            data = gates.simulate_process(state, qubits, inputs=inputs, povm=povm, shots=shots, **noisy)
        elif angle_error is not None or povm == "bell":
            error = angle_error or 0
            data = verb.simulate_photons(truth_of(), measurement=povm, counts=shots, angle_error=error, seed=seed)
        else:
            chosen = int(bases) if bases and bases.isdecimal() else bases
            data = verb.simulate(state, qubits, povm=povm, bases=chosen, turned=turned, shots=shots, **noisy)
        chain = verb.long_chain(state, qubits, seed) if truth and inputs is None and pairs is None else None
        write(data, out, wide=wide, overwrite=overwrite)
        if truth is not None:
            name = "target" if inputs is None else "choi"
            write_truth(chain.arrays() if chain else {name: truth_of()}, truth, overwrite)
        what = str(data) if isinstance(data, Counts) else f"{len(data):,} ket pairs"
        typer.echo(f"Wrote {printable(out)}: simulated, {what}", err=True)
