"""`python -m prtt`, which is how `torchrun` and `accelerate launch` start the command."""

from prtt.cli.main import main

if __name__ == "__main__":
    main()
