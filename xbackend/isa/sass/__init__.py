"""SASS: its parser, and tables of what each opcode reads, writes and costs."""
