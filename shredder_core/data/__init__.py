"""Reading users' files and public data sets, dividing them into splits, and preparing single inputs."""
