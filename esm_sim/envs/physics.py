"""What the two MuJoCo environments share: the import, and rendering."""

from typing import Any

from gymnasium.error import DependencyNotInstalled

from esm_sim.envs.base import SingleEnv
from esm_sim.jit import Array

try:
    import mujoco
except ImportError as error:
    raise DependencyNotInstalled(
        f"the MuJoCo environments need the `mujoco` package ({error}): pip install mujoco"
    ) from error

PIXELS = 400
SUBSTEPS = 10


def advance(model: Any, data: Any) -> bool:
    """Run one step's substeps. Returns whether a contact or a joint limit acted in any."""
    constrained = False
    for substep in range(SUBSTEPS):
        mujoco.mj_step(model, data)
        constrained |= substep > 0 and data.nefc > 0  # the first sees the end of the last step
    mujoco.mj_fwdPosition(model, data)  # mj_step leaves the bodies one substep behind the joints
    return constrained or data.nefc > 0


def picture(model: Any, data: Any, centre: Array, distance: float, elevation: float) -> Array:
    try:
        renderer = mujoco.Renderer(model, PIXELS, PIXELS)
    except Exception as error:  # each OpenGL backend fails in its own way
        raise DependencyNotInstalled(
            f"MuJoCo cannot render without OpenGL ({error}). With no display, install OSMesa "
            "(apt install libosmesa6) and set MUJOCO_GL=osmesa, or set MUJOCO_GL=egl on a GPU."
        ) from error
    with renderer:
        camera = mujoco.MjvCamera()
        camera.lookat, camera.distance, camera.elevation = centre, distance, elevation
        renderer.update_scene(data, camera)
        return renderer.render()


class MujocoEnv(SingleEnv):
    _simulator: Any

    @property
    def model(self) -> Any:
        """The present episode's `mujoco.MjModel`."""
        return self._simulator.physics[0][0]

    @property
    def data(self) -> Any:
        """Its `mujoco.MjData`."""
        return self._simulator.physics[0][1]
