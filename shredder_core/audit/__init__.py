"""What a capable attacker gets from the traffic."""
