"""The stored answers of batches, and all that decides whether one may be used again."""
