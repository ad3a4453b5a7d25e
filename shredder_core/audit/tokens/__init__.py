"""Reading a text back, token by token, from what is sent."""
