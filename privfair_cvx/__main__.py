"""`python -m privfair_cvx` is the `privfair` command."""

from privfair_cvx._present.commands.main import main

if __name__ == "__main__":
    raise SystemExit(main())
