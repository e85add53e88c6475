"""The clients of `bill`: each is a program that does the `Day` in the file that it is given."""
