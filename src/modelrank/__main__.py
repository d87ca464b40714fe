"""The `modelrank` command."""

import gc
import os


def main() -> None:
    # Nothing here multiplies matrices, and idle BLAS threads would spin on the cores that the scan needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports create many objects and no garbage. Each command turns the collector on again after its own.
    gc.disable()
    from modelrank.cli.app import app

    app(prog_name="modelrank")


if __name__ == "__main__":
    main()
