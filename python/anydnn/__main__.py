"""`python -m anydnn` is the command `anydnn`."""

from ._command import main

main()
