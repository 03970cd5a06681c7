"""The `from_` methods of `Counts` for modes."""

from abc import ABC, abstractmethod
from typing import Self

from numpy.typing import ArrayLike

from ketfit.data.modes import Detector, ModeData, heterodyne_data, homodyne_data, parity_data, photon_data


class ModeConstructors(ABC):
    @classmethod
    @abstractmethod
    def of_modes(cls, found: ModeData) -> Self: ...

    @classmethod
    def from_homodyne(
        cls,
        phases: ArrayLike,
        quadratures: ArrayLike,
        efficiency: float = 1.0,
        levels: int | None = None,
        *,
        vacuum: ArrayLike | None = None,
        added_noise: float = 0.0,
        counts: ArrayLike | None = None,
    ) -> Self:
        """Samples of x_θ = (a e^(-iθ) + a† e^(iθ))/√2, for which the vacuum has the variance ½.

        Args:
            phases: θ of each sample, in radians; or one for each row of `quadratures`.
            quadratures: Shape (samples,), or (phases, samples). For two modes, both arrays have shape (samples, 2).
            efficiency: The share of the light that is detected. The fit is of the state before that loss.
            levels: How many Fock states to keep. By default the data choose.
            vacuum: For another scale: the vacuum's variance on it, or samples of the vacuum.
            added_noise: What the detector adds to the variance, on the scale above.
            counts: How many samples each one stands for, as in a histogram.

        >>> import ketfit as kf
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> phases = rng.uniform(0, np.pi, 5000)
        >>> print(kf.Counts.from_homodyne(phases, rng.normal(np.cos(phases), 0.5**0.5), levels=8).space)
        1 mode of 8 levels
        """
        detector = Detector.checked(efficiency, added_noise, levels)
        return cls.of_modes(homodyne_data(phases, quadratures, counts, vacuum, detector))

    @classmethod
    def from_heterodyne(
        cls,
        samples: ArrayLike,
        efficiency: float = 1.0,
        levels: int | None = None,
        *,
        vacuum: ArrayLike | None = None,
        added_noise: float = 0.0,
    ) -> Self:
        """Samples β of the Q function. For a coherent state they have the mean α, and the mean |β - α|² is 1.

        Args:
            samples: Complex, of shape (samples,); for two modes, (samples, 2).
            added_noise: The photons that the amplifier adds to the mean |β|².
            efficiency, levels, vacuum: As in `from_homodyne`.

        >>> import ketfit as kf
        >>> import numpy as np
        >>> samples = np.random.default_rng(0).normal(0, 0.5**0.5, 10_000).view(complex)
        >>> kf.Counts.from_heterodyne(samples + 1j).total
        5000.0
        """
        return cls.of_modes(heterodyne_data(samples, vacuum, Detector.checked(efficiency, added_noise, levels)))

    @classmethod
    def from_parity(
        cls,
        displacements: ArrayLike,
        parities: ArrayLike,
        shots: ArrayLike | None = None,
        levels: int | None = None,
        *,
        contrast: float = 1.0,
        efficiency: float = 1.0,
    ) -> Self:
        """Means of the displaced parity D(α) P D(α)†, which are π/2 times the Wigner function at α.

        Args:
            displacements: Complex α, in an array of any shape. For the joint parity of two modes, add an axis of 2.
            parities: The mean at each, from -1 to 1, as it was measured.
            shots: Behind each mean: one number, or an array. None claims nothing about their noise.
            contrast: What the vacuum gives at α = 0.
            levels, efficiency: As in `from_homodyne`.

        >>> import ketfit as kf
        >>> kf.Counts.from_parity([0, 0.5, 0.5j], [0.9, 0.6, 0.5], shots=100).settings
        3
        """
        detector = Detector.checked(efficiency, 0, levels)
        return cls.of_modes(parity_data(displacements, parities, shots, contrast, detector))

    @classmethod
    def from_photon_counts(
        cls,
        displacements: ArrayLike,
        counts: ArrayLike,
        shots: ArrayLike | None = None,
        levels: int | None = None,
        *,
        efficiency: float = 1.0,
        added_noise: float = 0.0,
    ) -> Self:
        """Photon numbers once α has been moved to the origin: the effects are D(α)|n⟩⟨n|D(α)†.

        Args:
            displacements: As in `from_parity`.
            counts: How often 0, 1, 2, ... photons were seen, along one more axis; for two modes, along two.
            shots: At each point. What the counts leave of them had more photons. By default there were none such.
            added_noise: The mean dark counts in a shot.
            levels, efficiency: As in `from_homodyne`.

        >>> import ketfit as kf
        >>> kf.Counts.from_photon_counts([0, 1j], [[90, 8], [40, 35]], shots=100).total
        200.0
        """
        return cls.of_modes(
            photon_data(displacements, counts, shots, Detector.checked(efficiency, added_noise, levels))
        )
