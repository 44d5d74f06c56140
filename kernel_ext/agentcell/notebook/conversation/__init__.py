"""The conversation that a cell continues: by page order with the extension, and else by a cursor."""
