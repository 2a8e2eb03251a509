"""People's answers: reading them, and describing them without a model."""
