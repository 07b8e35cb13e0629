"""The Python API, on which the commands are a thin layer: read the options, analyse, write the files."""
