"""The paper's controller, `paec` and `paec-online`: retrieval as a control problem.

`sensors` measure a state of errors and pressures. A dynamics model predicts what an action does to
it, a planner picks the action that lowers its energy V, and a student imitates the planner.
"""
