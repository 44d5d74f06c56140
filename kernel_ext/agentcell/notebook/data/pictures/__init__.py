"""What a model gets of a rich output: pictures of its charts and images, and its text."""
