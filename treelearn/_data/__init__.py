"""Turn any input into typed columns, remember the schema, rank and bin."""
