"""Arguments in, tables and errors out. Only this package prints or exits."""
