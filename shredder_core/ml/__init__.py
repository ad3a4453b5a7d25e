"""The PyTorch tools that defences and attackers share, and the interfaces that they implement."""
