"""PTX: its parser, and tables of the SASS operation that each opcode stands for."""
