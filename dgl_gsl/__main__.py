import sys

from dgl_gsl.cli import main

sys.exit(main())
