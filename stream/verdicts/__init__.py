"""The verdict topic: its format, what it says of each host, and what is made from it."""
