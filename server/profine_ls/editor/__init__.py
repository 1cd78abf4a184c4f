"""What an editor shows for a file, without the protocol."""
