"""The paper's pipeline: trajectories, dynamics model, planner, student and certificate."""
