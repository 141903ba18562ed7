"""A call, and what follows from its turns: roles, speakers on words, metrics."""
