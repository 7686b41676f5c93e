"""Forward models: from a linear field to a galaxy field, with the gradient."""

from fieldshift.forward.eulerian import EulerianModel
from fieldshift.forward.lagrangian import LagrangianModel
from fieldshift.forward.model import Model

__all__ = ["MODELS", "EulerianModel", "LagrangianModel", "Model"]

MODELS: dict[str, type[Model]] = {"lagrangian": LagrangianModel, "eulerian": EulerianModel}
