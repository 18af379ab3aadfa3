"""Makes ``python -m xbarlab`` run the command line."""

from xbarlab._cli import app

if __name__ == "__main__":
    app(prog_name="xbarlab")
