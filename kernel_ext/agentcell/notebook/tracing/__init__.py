"""What a step reads and what it makes, noted while it runs."""
