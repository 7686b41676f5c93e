"""From grids and catalogues to a lattice's modes and back, and binned spectra."""

from fieldshift.measurement.catalogues import CatalogueSum, modes_from_catalogue
from fieldshift.measurement.grids import grid_from_modes, modes_from_grid
from fieldshift.measurement.spectra import BinnedSpectra, binned_spectra, require_power

__all__ = [
    "BinnedSpectra",
    "CatalogueSum",
    "binned_spectra",
    "grid_from_modes",
    "modes_from_catalogue",
    "modes_from_grid",
    "require_power",
]
