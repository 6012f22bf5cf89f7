"""Lets `python -m tercet` run the command line."""

from tercet.cli.main import main

main()
