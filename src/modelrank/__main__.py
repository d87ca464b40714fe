"""The `modelrank` command."""

import gc
import os


def main() -> None:
    # Nothing here multiplies matrices, and idle BLAS threads would spin on the cores that the scan needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports create many objects and no garbage, so frequent collections only slow the start.
    gc.set_threshold(200_000)
    from modelrank.cli.app import app

    try:
        app(prog_name="modelrank")
    finally:
        gc.freeze()  # nor need the interpreter's exit search them


if __name__ == "__main__":
    main()
