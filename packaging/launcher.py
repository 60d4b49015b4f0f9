"""What the bundle's executable runs."""

import multiprocessing
import sys

if __name__ == "__main__":
    # The window starts its worker by running this executable again.
    multiprocessing.freeze_support()

    from layerwright.cli import main

    sys.exit(main())
