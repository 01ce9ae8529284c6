"""What a user describes: sources, arguments and spaces, and the plans and keys made from them. It starts no process."""
