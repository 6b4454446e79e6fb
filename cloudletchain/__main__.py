"""`python -m cloudletchain`."""

from cloudletchain.cli import main

main()
