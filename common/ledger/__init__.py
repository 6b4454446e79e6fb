"""The ledger's formats, and the checks that need no more of it than a proof."""
