"""`python -m esm_sim` is the `esm` command."""

from esm_sim.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
