from dgl_gsl.cli import main

main()
