"""The contract, as Pandera schemas, and the violations that follow from it."""
