"""`python -m layerwright` is the `layerwright` command."""

from layerwright.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
