from lsqfit.cli.main import run

run()
