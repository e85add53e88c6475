"""The Python peers: each is a program that does the `Job` in the file that its argument names."""
