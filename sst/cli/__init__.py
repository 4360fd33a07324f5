"""One module a command. Each imports the heavy libraries only after its arguments are parsed."""
