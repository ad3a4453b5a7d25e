"""The networks that Shredder defends: building them, giving them weights, and cutting them in two."""
