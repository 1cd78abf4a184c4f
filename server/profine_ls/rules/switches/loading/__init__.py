"""These switches are options of a DataLoader."""
