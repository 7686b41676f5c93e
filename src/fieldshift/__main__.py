from fieldshift.cli import app

app(prog_name="fieldshift")
