"""Judging a mask as an explanation: how well the network does when it sees only the pixels that the mask keeps."""
