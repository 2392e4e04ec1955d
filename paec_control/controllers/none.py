"""`none`: the model alone."""

from paec_control.controllers.base import Controller


class NoRetrieval(Controller):
    uses_memory = False
