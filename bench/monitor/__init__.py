"""The parts of the `month` benchmark: made-up shops, an API in front of them, and the peers."""
