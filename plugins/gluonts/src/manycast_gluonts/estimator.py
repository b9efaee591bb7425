"""The library's estimator, with its handling of gaps and bins corrected."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from gluonts.torch.model.wavenet import WaveNetEstimator
from gluonts.transform import AdhocTransform

from manycast_gluonts.inputs import Entry

# The outermost bins, in units of a window's scale. A straight trend stays inside them for a horizon
# of five windows.
_REACH = 24.0
# The outermost bins are 1 + mu times as wide as the central ones.
_MU = 15.0
# In units of a series' noise. Without it, whatever follows a flat window would be out of reach.
_LEAST_SCALE = 0.25
# In training, the centre and the scale move at random by this share of the scale. Otherwise the
# network knows a window by its exact bins, and recalls what came next.
_JITTER = 0.1


class MeanScaled(WaveNetEstimator):  # type: ignore[misc]
    """Keeps the library's scaling and bins."""

    def create_transformation(self) -> Any:
        """The library marks the gaps, and would then read them as zeros."""
        return super().create_transformation() + AdhocTransform(
            lambda entry: entry | {"target": entry["filled"].astype(np.float32)}
        )

    def create_lightning_module(self) -> Any:
        """The library numbers its bins from 1 and reads them from 0, which is a bin too high."""
        module = super().create_lightning_module()
        lookup = module.model.lookup_values
        lookup.bin_values = torch.cat([lookup.bin_values[:1], lookup.bin_values])
        return module

    def _create_instance_splitter(self, mode: str) -> Any:
        splitter, quantiser = super()._create_instance_splitter(mode).transformations

        def binned(window: Entry) -> Entry:
            # Imputed inputs count as observed, so that a gap does not move a window's scale.
            window["past_observed_values"] = 1 - window["past_is_pad"]
            return self._binned(window, quantiser)

        return splitter + AdhocTransform(binned)

    def _binned(self, window: Entry, quantiser: Any) -> Entry:
        """Replace the targets with their bins' numbers, and add the `centre` and `scale`."""
        return {**quantiser.transform(window), "centre": 0.0}


class Standardised(MeanScaled):
    """Centres each window as well as scaling it, and spaces the bins by the mu-law.

    The library's bins are a fixed share of a series' level, and end at ten times that level.
    """

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        even = np.linspace(-1, 1, self.num_bins)
        centres = np.sign(even) * _REACH * ((1 + _MU) ** np.abs(even) - 1) / _MU
        self.bin_centers = centres.tolist()
        self.bin_edges = [-np.inf, *((centres[1:] + centres[:-1]) / 2).tolist(), np.inf]

    def _binned(self, window: Entry, quantiser: Any) -> Entry:
        inside, past = window["past_observed_values"] > 0, window["past_target"]
        centre = float(past[inside].mean())
        scale = max(np.abs(past[inside] - centre).mean(), _LEAST_SCALE * window["noise"]) or 1.0
        if len(window["future_target"]):
            shift, stretch = np.random.normal(0, _JITTER, 2)  # noqa: NPY002
            centre, scale = centre + shift * scale, scale * np.exp(stretch)
        targets = {"past_target": np.where(inside, past, centre)}
        targets["future_target"] = window["future_target"]
        for name, values in targets.items():
            window[name] = np.digitize((values - centre) / scale, quantiser.bin_edges)
        return window | {"centre": centre, "scale": np.array([scale], np.float32)}
