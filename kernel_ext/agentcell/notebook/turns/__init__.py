"""A notebook's turns: who answers, where in the thread, and when."""
