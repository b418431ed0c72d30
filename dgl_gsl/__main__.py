"""The `dgl-gsl` program: the command line, in a process of its own."""

import atexit
import gc

from dgl_gsl import cli

_YOUNG_PASSES_TO_A_FULL_ONE = 200


def main() -> None:
    # Torch and the other libraries make a million objects that never die. Searching them for
    # garbage would take a second while they load, and two more on leaving.
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_PASSES_TO_A_FULL_ONE)
    atexit.register(gc.freeze)
    cli.main()


if __name__ == "__main__":
    main()
