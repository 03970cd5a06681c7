"""`ketfit simulate`."""

from functools import partial
from typing import Annotated

import numpy as np
import typer

from ketfit.cli.common import SeedOption, check_outputs, clean_errors
from ketfit.data.simulation import POVM_NAMES
from ketfit.errors import DataError, printable
from ketfit.formats.files import replacing
from ketfit.formats.writing import checked_suffix, write
from ketfit.quantum.states import NOISE_MODELS
from ketfit.report.summary import describe_data
from ketfit.verbs import simulate as verb

_PHOTONS = (
    "Simulate a photon experiment, with this error on each polariser in degrees. "
    "--povm is then pauli, tetrahedral or bell, and --shots the counts in all (for bell, at each θ)."
)


def simulate(
    state: Annotated[str, typer.Argument(help="A name (bell, ghz, w, haar, ...), a ket label (HDR) or a file.")],
    out: Annotated[str, typer.Option("--out", "-o", metavar="FILE", help="Ends in .csv, .tsv, .json or .npz.")],
    qubits: Annotated[int | None, typer.Option("--qubits", "-n", help="For states that come in every size.")] = None,
    povm: Annotated[str, typer.Option(help=f"{', '.join(POVM_NAMES)}; or one per qubit, with commas.")] = "pauli",
    bases: Annotated[str | None, typer.Option(help="Only these (ZZ,XX), or so many drawn at random.")] = None,
    shots: Annotated[int, typer.Option(help="Shots in each basis.")] = 1000,
    noise: Annotated[float, typer.Option(help="The strength of the noise, from 0 to 1.")] = 0.0,
    noise_model: Annotated[str, typer.Option(help=f"One of {', '.join(NOISE_MODELS)}.")] = "white",
    angle_error: Annotated[float | None, typer.Option(help=_PHOTONS)] = None,
    seed: SeedOption = 0,
    wide: Annotated[bool, typer.Option("--wide", help="Give the table a column for each outcome.")] = False,
    truth: Annotated[str | None, typer.Option(metavar="FILE.npy", help="Also write the true density matrix.")] = None,
) -> None:
    """Write simulated counts for a known state."""
    with clean_errors():
        checked_suffix(out, wide)
        check_outputs([out, truth], [state])
        truth_of = partial(verb.noisy_state, state, qubits, noise=noise, noise_model=noise_model, seed=seed)
        if angle_error is None and povm != "bell":
            chosen = int(bases) if bases and bases.isdecimal() else bases
            data = verb.simulate(
                state, qubits, povm=povm, bases=chosen, shots=shots, noise=noise, noise_model=noise_model, seed=seed
            )
        elif bases is not None:
            raise DataError("--bases has no effect on a photon experiment")
        else:
            data = verb.simulate_photons(
                truth_of(), measurement=povm, counts=shots, angle_error=angle_error or 0, seed=seed
            )
        write(data, out, wide=wide)
        if truth is not None:
            with replacing(truth) as file:
                np.save(file, truth_of())
        typer.echo(f"Wrote {printable(out)}: simulated, {describe_data(data)}", err=True)
