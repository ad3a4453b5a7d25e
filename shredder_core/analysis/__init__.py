"""What reports mean: the verdict, comparisons, the recommended cut and time estimates. Nothing here imports torch."""
