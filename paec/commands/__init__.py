"""One module for each `paec` command, with `HELP`, `configure(parser)` and `run(arguments)`.

Internal. They import PyTorch only inside `run`, so that `--help` answers at once.
"""
