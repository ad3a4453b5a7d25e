"""The rival that sends nothing: the best network that costs the device no more than a run does."""
