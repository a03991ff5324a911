"""Each file here lists the rows of one area, with their targets, in ROWS."""
