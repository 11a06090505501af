"""Trees in Penn brackets."""
