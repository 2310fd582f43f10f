"""`python -m reverie`: the commands, from the copy of the library in the working directory."""

from reverie.cli.main import app

app(prog_name="reverie")
