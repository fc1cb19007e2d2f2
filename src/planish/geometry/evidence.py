"""Choose the best evidence of the geometry: the caller's, the model that a mesh carries, or its nodes."""

from pathlib import Path

from planish import io
from planish.domain.input import InputMesh, load
from planish.domain.level_sets.finding import find_astride
from planish.domain.options import Options
from planish.domain.periodicity import Periodicity
from planish.errors import PlanishError
from planish.geometry.carried import is_unmoved, resume
from planish.geometry.fitting import fit
from planish.geometry.given import GivenModel, from_cad, from_patches
from planish.geometry.patches import Binding, Patches
from planish.geometry.recovery.astride import at_corners, at_feet
from planish.geometry.recovery.from_nodes import recover_from_nodes
from planish.geometry.recovery.surface import recover
from planish.geometry.surroundings import measured
from planish.io.cad import is_cad
from planish.mesh.mesh import Mesh


def _given_model(input_mesh: InputMesh, options: Options) -> GivenModel:
    given, device = options.geometry, input_mesh.device
    if not isinstance(given, Mesh):
        assert given is not None
        if is_cad(Path(given)):
            return from_cad(Path(given), input_mesh.space)
        given = io.read(given)
    if (mesh := load(device, given)).space != input_mesh.space:
        raise PlanishError(f"the geometry is in {mesh.space}D, but the mesh in {input_mesh.space}D")
    own = Options(feature_angle=options.feature_angle)
    patches = bind(mesh, own, None, wanted=True).patches
    assert patches
    return from_patches(Patches(*map(device.fetch, patches[:4])))


def _implied(
    input_mesh: InputMesh, options: Options, periodicity: Periodicity | None, wanted: bool
) -> Binding:
    if input_mesh.is_curved:
        return recover_from_nodes(input_mesh, options, periodicity, wanted)
    if (astride := next(find_astride(input_mesh), None)) is None:
        return recover(input_mesh, options, periodicity, wanted)
    return at_corners(
        recover(at_feet(input_mesh, astride), options, periodicity, wanted), input_mesh, astride
    )


def bind(input_mesh: InputMesh, options: Options, periodicity: Periodicity | None, wanted: bool) -> Binding:
    """To the caller's geometry, or else to the model that the mesh carries, or else to the one it implies."""
    if options.geometry is not None:
        return fit(input_mesh, _given_model(input_mesh, options), periodicity)
    model = input_mesh.mesh.model
    if model and input_mesh.is_curved and not (model.given or model.has_mid_nodes):
        model = None  # the nodes are not its own, and know better
    if model and options.feature_angle is None and is_unmoved(input_mesh, model):
        if (model.patches or not wanted) and (binding := resume(input_mesh, model, periodicity)):
            return binding
        if model.given:
            given = from_patches(Patches(*(table[:-1] for table in model.patches[:4])))
            return fit(input_mesh, given._replace(has_rim=False), periodicity)
    binding = _implied(input_mesh, options, periodicity, wanted)
    return binding._replace(patches=binding.patches and measured(input_mesh, binding.patches))
