"""Pure cryptographic building blocks, with no I/O."""
